"""Generated cohorts for the demo and the tests. None of it comes from a patient."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pandas as pd

from thyroflow.tasks.methods import method_named


@dataclass(frozen=True)
class Demo:
    generate: Callable[[Path, int, int], pd.DataFrame]
    """`generate(folder, patients, seed)` writes any images under `folder` and returns the table.

    It has `case_id`, `patient_id`, `malignant` as 0 or 1, and paths relative to `folder`.
    IDs and file names hold the seed, so that two seeds give two sets of patients.
    """
    patients: int
    """Enough to pass the gate."""
    covariates: tuple[str, ...]
    settings: str = ""
    """TOML that follows the keys of `[cohort]` in the study file."""
    outline_columns: tuple[str, ...] = ()
    """Left blank in half of the new cases, for the outliner."""


def demo_of(method: str) -> Demo:
    demo: Demo = import_module(f"{__name__}.{method_named(method).synthetic}").DEMO
    return demo
