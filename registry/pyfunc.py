"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it cannot move."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import case_files
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.scoring.score import score_table
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.tables.cases import read_cases


@dataclass(frozen=True)
class TableScorer:
    scorer: Scorer

    def predict(self, cases: pd.DataFrame) -> pd.DataFrame:
        """The rows that `thyroflow score` gives. Paths are relative to the working folder."""
        scorer = self.scorer
        read = read_cases(cases, scorer.layout, scorer.extractor, outcome=False)
        scores = scorer.score([self._measure(case) for case in read]).scores
        return score_table(scores, scorer.manifest.thresholds.rules)

    def _measure(self, case: Case) -> Measured:
        measured = Measured(case, problem=case.problem)
        if case.problem:
            return measured
        extractor = self.scorer.extractor
        try:
            with case_errors(ServiceError):
                inputs = case_files(extractor, case).fetch()
                return replace(measured, features=extractor.extract(inputs))
        except CaseError as error:
            return measured.rejected(str(error))


def _load_pyfunc(path: str) -> TableScorer:
    return TableScorer(Scorer.load(Path(path)))
