"""The learner `consensus-svm`."""

from pydantic import Field

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner


class ConsensusSvm(TableLearner):
    """An SVM on the features that survive selection most often in bootstraps."""

    repeats: int = Field(1, ge=1, le=1000)
    """How often the patients are dealt into folds."""
    bootstraps: int = Field(20, ge=1, le=1000)
    """How many bootstraps choose the features in each fold."""
    cost: float = Field(1.0, gt=0, le=1e4)
    """The price of a case on the wrong side of the margin; higher fits more closely."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        from thyroflow.tasks.learners.consensus.fitting import Plan, fit

        return fit(Plan(design, folds, self.bootstraps, self.cost, self.seed), executor)
