"""The results of `predictions`, `compare`, `export` and `import`."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from thyroflow.flows.results import Result
from thyroflow.tasks.evaluation.estimate import Estimate, Number


class Predictions(Result):
    study: str
    version: int
    training: int
    holdout: int
    without_risk: int
    """Cases on which the model abstains, or that were not judged."""
    out: Path | None
    table: pd.DataFrame = Field(exclude=True)


class Performance(Result):
    version: int
    served: int
    auc: Estimate
    brier: Number
    observed_expected: Estimate
    sensitivity: Estimate
    specificity: Estimate
    """All but `served` are on the cases that both versions serve."""


class Compared(Result):
    study: str
    cohorts: tuple[str, ...]
    cases: int
    patients: int
    """With `cases`, those that neither version saw and both serve."""
    left_out: int
    """Cases that either was trained on."""
    first: Performance
    second: Performance
    auc_difference: Estimate
    """The second's AUC minus the first's."""
    p: Number
    brier_difference: Estimate
    changed_calls: int


class Exported(Result):
    study: str
    version: int
    path: Path
    digest: str
    notes: tuple[str, ...]


class Imported(Result):
    study: str
    version: int
    study_file: Path
    wrote_study_file: bool
    already_here: bool
    digest: str
    columns: tuple[str, ...]
    """Those that a table needs for `validate`, besides its IDs."""
    report: Path
