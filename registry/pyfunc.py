"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it cannot move."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import fetch_files, locate_files
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError, DamagedError
from thyroflow.tasks.scoring.score import score_table
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.tables.cases import read_cases

AUTOMATIC_MARKER = "automatic_outlines"
"""A version's tag, and a file beside its scorer: whether it passed the gate with them."""


@dataclass(frozen=True)
class TableScorer:
    scorer: Scorer

    def predict(self, cases: pd.DataFrame) -> pd.DataFrame:
        """The rows that `thyroflow score` gives. Paths are relative to the working folder."""
        scorer = self.scorer
        read = read_cases(cases, scorer.schema, scorer.extractor, outcome=False)
        scores = scorer.score([self._extract(case) for case in read]).scores
        return score_table(scores, scorer.manifest.thresholds.rules)

    def _extract(self, case: Case) -> Case:
        if case.problem:
            return case
        extractor = self.scorer.extractor
        try:
            with case_errors(ServiceError):
                inputs = fetch_files(locate_files(extractor, case))
                return replace(case, features=extractor.extract(inputs))
        except CaseError as error:
            return case.rejected(str(error), error.code)


def revision_marker(revision: int) -> str:
    """A file beside the scorer, which says that it passed the gate with a later extractor."""
    return f"passed-with-extractor-{revision}"


def _load_pyfunc(path: str) -> TableScorer:
    scorer = Scorer.load(Path(path))
    revision = scorer.extractor.revision
    passed = Path(path).with_name(revision_marker(revision)).exists()
    if scorer.manifest.extractor_revision != revision and not passed:
        raise DamagedError(
            "This release measures the version's features differently, and it has not passed the "
            "gate with them. Run thyroflow score, which gates the champion again, or retrain."
        )
    marker = Path(path).with_name(AUTOMATIC_MARKER)
    automatic = marker.exists() and marker.read_text() == "true"
    return TableScorer(replace(scorer, gives_automatic=automatic))
