"""The base of everything that a study file sets."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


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
