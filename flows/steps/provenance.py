"""What is needed to repeat a training, in a form that names no file."""

import hashlib
import json
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.tasks.core.options import LOCAL_FOLDER, Options
from thyroflow.tasks.core.outline import NoduleOutlineOptions, OutlineOptions
from thyroflow.tasks.networks.weights import NONE, OPTION, weights_file
from thyroflow.tasks.patches.learner import PatchNetwork

_PACKAGES = ("thyroflow", "numpy", "scipy", "scikit-learn", "pandas", "numba", "torch", "mlflow")
_BY_CHANCE = re.compile(r'"(seed|repeats)": \w+')
_OF_PROMOTION = {"approvals", "max_served_loss", "max_brier_rise"}


def settings_of(context: StudyContext) -> dict[str, str]:
    """Every setting that shapes a model, with its default resolved."""
    study = context.study
    sections = {
        "cohort": study.cohort.model_dump(exclude={"table", "sheet"}),
        "holdout": study.holdout.model_dump(by_alias=True),
        "features": context.extractor.model_dump(),
        "model": {"learner": study.learner_name, **study.learner.model_dump(serialize_as_any=True)},
        "thresholds": study.thresholds.model_dump(),
        "gate": study.gate.model_dump(exclude=_OF_PROMOTION),
    }
    if study.outline.learn:
        sections["outline"] = outline_settings(study.outline)
    for name, network in context.extractor.networks.items():
        sections["features"][f"{name}_digest"] = network.digest
    # A hold-out by column may list patients.
    sections["holdout"]["values"] = f"{len(study.holdout.values)} values"
    if weights := [weights_revision(source) for source in _weight_sources(study.learner)]:
        sections["model"]["weights_revision"] = ", ".join(weights)
    return {"method": study.method} | {
        f"{section}.{key}": _spelt(_without_paths(value))
        for section, keys in sections.items()
        for key, value in keys.items()
    }


def outline_settings(options: OutlineOptions) -> dict[str, object]:
    """The weights by what they are, and not by where they lie."""
    settings = {key: _without_paths(value) for key, value in options.model_dump().items()}
    if isinstance(options, NoduleOutlineOptions) and options.backbone != "small":
        settings["weights_revision"] = weights_revision(options.weights, "weights under [outline]")
    return settings


def recipe_of(settings: dict[str, str]) -> dict[str, str]:
    """Without those that only draw other random numbers, or say how the model is judged."""
    return {
        name: _BY_CHANCE.sub("", value)
        for name, value in settings.items()
        if not (name.startswith(("gate.", "holdout.")) or name in ("model.seed", "model.repeats"))
    }


def weights_revision(source: str, option: str = OPTION) -> str:
    """The digest of a folder's weights, or the revision that the hub's cache names them by."""
    file = weights_file(source, option)
    if not Path(source).is_absolute():
        return file.parent.name
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError:
        return "unreadable"  # Fitting says why, and what to do.


def _weight_sources(options: object) -> Iterator[str]:
    """Also those of a learner within another, such as a candidate."""
    if isinstance(options, PatchNetwork):
        yield from {options.source} - {NONE}
    elif isinstance(options, Options | tuple):
        for each in options if isinstance(options, tuple) else vars(options).values():
            yield from _weight_sources(each)


def package_versions() -> dict[str, str]:
    return {f"package.{name}": version(name) for name in _PACKAGES}


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _without_paths(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items()}
    if isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute()):
        return LOCAL_FOLDER
    return value
