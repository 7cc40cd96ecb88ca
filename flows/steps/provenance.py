"""What is needed to repeat a training, in a form that names no file."""

import json
from importlib.metadata import version
from pathlib import Path

from thyroflow.flows.context import StudyContext

_PACKAGES = ("thyroflow", "numpy", "scipy", "scikit-learn", "pandas", "numba", "torch", "mlflow")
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
    # A hold-out by column may list patients.
    sections["holdout"]["values"] = f"{len(study.holdout.values)} values"
    return {"method": study.method} | {
        f"{section}.{key}": _spelt(_without_paths(value))
        for section, keys in sections.items()
        for key, value in keys.items()
    }


def package_versions() -> dict[str, str]:
    return {f"package.{name}": version(name) for name in _PACKAGES}


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _without_paths(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items()}
    if isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute()):
        return "(a local folder)"
    return value
