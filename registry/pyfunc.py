"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it cannot move."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import case_files
from thyroflow.tasks.blame import blaming_the_case
from thyroflow.tasks.errors import CaseError
from thyroflow.tasks.measured import Measured
from thyroflow.tasks.score import score_table
from thyroflow.tasks.scorer import Scorer
from thyroflow.tasks.study.case import Case
from thyroflow.tasks.study.cohort import read_cases


@dataclass(frozen=True)
class TableScorer:
    scorer: Scorer

    def predict(self, cases: pd.DataFrame) -> pd.DataFrame:
        """The rows that `thyroflow score` gives. Paths are relative to the working folder."""
        scorer = self.scorer
        read = read_cases(cases, scorer.layout, scorer.extractor, outcome=False)
        scores = scorer.score([self._measure(case) for case in read]).scores
        return score_table(scores, scorer.recipe.thresholds.rules)

    def _measure(self, case: Case) -> Measured:
        measured = Measured(case, problem=case.problem)
        if case.problem:
            return measured
        extractor = self.scorer.extractor
        try:
            with blaming_the_case(ServiceError):
                inputs = case_files(extractor, case).fetch()
                return replace(measured, features=extractor.extract(inputs))
        except CaseError as error:
            return measured.rejected(str(error))


def _load_pyfunc(path: str) -> TableScorer:
    return TableScorer(Scorer.load(Path(path)))
