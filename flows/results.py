"""What the flows return. With `--json`, a command prints its flow's result."""

from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Check, Verdict


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, extra="forbid")


class Cases(Result):
    training: int
    validation: int
    rejected: int
    abstained: int
    left_out: int
    """Tied to patients that were trained on."""


class Gated(Result):
    study: str
    version: int
    verdict: Verdict
    promoted: bool
    refusal: str | None = None
    """Why it was not promoted, where that was asked for."""
    cases: Cases
    counts: dict[str, int]
    auc: Estimate
    out_of_fold_auc: float | None = None
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    rejections: tuple[str, ...]
    report: Path


class Retrained(Result):
    study: str
    trained: Gated | None
    """None where nothing had changed."""
    champion: int | None


class Promoted(Result):
    study: str
    version: int
    verdict: Verdict
    promoted: bool
    refusal: str | None
    override: str | None
    champion: int | None
    checks: tuple[Check, ...]
    """Of the verdict that decided, whose report is `report`."""
    report: Path


class RolledBack(Result):
    study: str
    withdrawn: int
    champion: int | None
    notes: tuple[str, ...]


class Alert(Result):
    kind: str
    message: str
    since: datetime


class Scores(Result):
    study: str
    version: int
    scored: int
    rejected: int
    abstained: int
    waiting: int = 0
    """Cases, or tables not yet read, whose files are still changing."""
    rescored: int = 0
    """Of those that a withdrawn version had scored."""
    not_rescored: tuple[str, ...] = ()
    broken_tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    alerts: tuple[Alert, ...] = ()
    out: Path | None
    page: Path
    table: pd.DataFrame = Field(exclude=True, repr=False)


class Extracted(Result):
    study: str
    extracted: int
    rejected: int
    features: int
    out: Path | None
    table: pd.DataFrame = Field(exclude=True, repr=False)


class Problem(Result):
    case_id: str
    place: str
    reason: str


class Checked(Result):
    study: str
    cases: int
    patients: int
    counts: dict[str, int]
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
    outlook: str | None
    """Whether the cohort is large enough; None for a table of new cases."""
    overlays: tuple[Path, ...]


class TiledSlide(Result):
    slide: Path
    reason: str | None = None
    """Why it was rejected."""
    patches: int = 0
    notes: tuple[str, ...] = ()
    out: Path | None = None
    preview: Path | None = None


class Tiled(Result):
    slides: tuple[TiledSlide, ...]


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
    live: dict[int, dict[str, Any]]
    """Each version's performance on the scored cases that have an outcome."""
    alerts: tuple[Alert, ...]
    page: Path


class Demonstrated(Result):
    synthetic: bool = True
    home: Path
    study_file: Path
    trained: Gated
    scores: Scores | None


class Pruned(Result):
    files: int
    bytes: int
    kept_files: int


class Written(Result):
    """Of a command whose whole result is a file or a folder."""

    path: Path
    notes: tuple[str, ...] = ()
