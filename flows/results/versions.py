"""The results of training, validating, promoting and rolling back."""

from pathlib import Path
from typing import Self

from pydantic import Field

from thyroflow.flows.results import Result
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Abstentions, AutomaticResult, Check, Verdict


class CaseCounts(Result):
    training: int
    validation: int
    rejected: int
    abstained: int
    left_out: int
    """Linked to patients that were trained on."""


class ValidationResult(Result):
    study: str
    version: int
    verdict: Verdict
    promoted: bool
    refusal: str | None = None
    """Why it was not promoted, where that was asked for."""
    cases: CaseCounts
    counts: dict[str, int]
    auc: Estimate
    out_of_fold_auc: float | None = None
    checks: tuple[Check, ...]
    automatic: AutomaticResult | None = None
    """The gate's verdict with automatic outlines, where the version has an outliner."""
    abstentions: Abstentions | None = None
    loosened: str | None = None
    separate_ids: bool = False
    objection: str | None = None
    """Why only an override can make the version the champion, with all that is known of it."""
    champion: int | None = None
    elsewhere: tuple["ValidationResult", ...] = ()
    """On the cohorts that an earlier version failed."""
    notes: tuple[str, ...]
    rejections: tuple[str, ...]
    inputs_gone: int = Field(0, exclude=True)
    """Scored cases that have an outcome and can no longer be read."""
    report: Path

    def after_promotion(self, refusal: str | None) -> Self:
        champion = self.champion if refusal else self.version
        return self.model_copy(
            update={"promoted": not refusal, "refusal": refusal, "champion": champion}
        )


class Retrained(Result):
    study: str
    trained: ValidationResult | None
    """None where nothing had changed."""
    champion: int | None


class Promoted(Result):
    study: str
    version: int
    verdict: Verdict
    promoted: bool
    refusal: str | None
    awaiting_approval: bool = False
    """Whether this approval was recorded, and another person's is missing."""
    loosened: str | None = None
    override: str | None
    champion: int | None
    checks: tuple[Check, ...]
    """Of the verdict that decided, whose report is `report`."""
    report: Path


class SetAside(Result):
    study: str
    cohort: str
    table: str
    challenger: int | None


class Retracted(Result):
    study: str
    case_id: str
    label: str
    trained: tuple[int, ...]
    """The versions that were trained on the case's patient since the outcome was recorded."""


class RolledBack(Result):
    study: str
    withdrawn: int
    champion: int | None
    notes: tuple[str, ...]
