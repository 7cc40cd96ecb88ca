"""All that a validation's report is written from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.evaluation.verdict import GateResult
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.study.report_spec import ReportSpec

HOLDOUT = "the hold-out"


@dataclass(frozen=True)
class Validation:
    study: str
    version: int
    method: str
    learner: str
    cohort: str
    """`HOLDOUT`, or the name of a file."""
    synthetic: bool
    judgement: GateResult
    limits: Limits
    evidence: Evidence
    thresholds: Thresholds
    counts: Mapping[str, int]
    """The flow of cases, in order."""
    looks: int
    """Versions tried on this cohort, this one included."""
    notes: Sequence[str]
    """Warnings for the first screen."""
    training: Labelled | None
    out_of_fold: OutOfFold | None
    """With `training`, None where an existing version meets another cohort."""
    parameters: int
    """Candidate predictors; 0 where Riley's criteria do not apply."""
    sections: Sequence[Section]
    """The learner's."""
    provenance: Mapping[str, str]
    report: ReportSpec = field(default_factory=ReportSpec)
    imported: bool = False
    """Whether this home cannot know all the patients that it was trained on."""
    day: date = field(default_factory=date.today)

    @property
    def on_holdout(self) -> bool:
        return self.cohort == HOLDOUT
