"""The base of everything that a study file sets."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

LOCAL_FOLDER = "(a local folder)"
"""Stands for a path in settings that MLflow gets."""
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Options(BaseModel):
    """Immutable settings that refuse unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


StudyPath = Annotated[Path, AfterValidator(_beside_study)]
"""A path relative to the study file, whose folder is `folder` in the validation context."""


def _hub_name_or_folder(source: str, info: ValidationInfo) -> str:
    if "folder" not in (info.context or {}):
        return source
    folder = _beside_study(Path(source), info)
    return source if HUB_NAME.fullmatch(source) and not folder.is_dir() else str(folder)


WeightsSource = Annotated[str, AfterValidator(_hub_name_or_folder)]
"""A name on the Hugging Face hub, or a folder, which in a study file becomes an absolute path."""
