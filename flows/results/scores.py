"""The results of scoring, explaining and recording outcomes."""

from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from thyroflow.flows.results import Result


class Alert(Result):
    kind: str
    message: str
    since: datetime
    sent: bool
    """Whether a receiver has taken it."""


class Scores(Result):
    study: str
    version: int
    scored: int
    rejected: int
    abstained: int
    waiting: int = 0
    """Cases, or tables not yet read, whose files are still changing."""
    forgotten: int = 0
    """Rows that were left out because their patients were forgotten."""
    rescored: int = 0
    """Of those that a withdrawn version had scored."""
    not_rescored: tuple[str, ...] = ()
    left_out: dict[str, int] = Field(default_factory=dict)
    """The new DICOM files that are no case, by the code of their reason."""
    without_covariates: int = 0
    """Cases of examinations that wait for a table."""
    broken_tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    alerts: tuple[Alert, ...] = ()
    out: Path | None
    page: str | None
    table: pd.DataFrame = Field(exclude=True, repr=False)


class Explained(Result):
    study: str
    case_id: str
    version: int
    status: str
    risk: float | None
    page: Path


class OutcomesRecorded(Result):
    study: str
    recorded: int
    corrected: int
    unchanged: int
    empty: int
    unknown: tuple[str, ...]
    ambiguous: tuple[str, ...]
    contradicted: tuple[str, ...] = ()
    """A sentence for each diagnosis that the cohort gives otherwise."""
    not_for_training: tuple[str, ...] = ()
    """Likewise for cases scored by hand whose real inputs are in doubt."""
    live: dict[int, dict[str, Any]]
    """Each version's performance on the scored cases that have an outcome."""
    alerts: tuple[Alert, ...]
    page: str | None
