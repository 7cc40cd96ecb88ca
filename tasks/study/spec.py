"""A study file, once it has been read and checked."""

from pathlib import Path

from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.outline import OutlineOptions
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.holdout_spec import HoldoutSpec
from thyroflow.tasks.study.pacs_spec import PacsSpec
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.study.scored_spec import ScoredSpec


class Study(Options):
    path: Path
    """The study file."""
    name: str
    method: str
    cohort: CohortSpec
    holdout: HoldoutSpec
    extractor: Extractor
    outline: OutlineOptions = OutlineOptions()
    learner_name: str
    learner: Learner
    thresholds: ThresholdSpec
    gate: Limits
    schedule: Schedule
    report: ReportSpec = ReportSpec()
    scored: ScoredSpec = ScoredSpec()
    pacs: PacsSpec | None = None

    @property
    def takes_examinations(self) -> bool:
        """Whether the nightly run makes cases of DICOM files that no table lists."""
        return self.schedule.dicom or self.pacs is not None
