"""The learner `logistic`."""

from pydantic import Field

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.ridge import mean_of_fits
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner


class Logistic(TableLearner):
    """The mean of the penalised logistic fits of repeated cross-validation."""

    folds: int = Field(4, ge=2, le=20)
    """Folds of cross-validation, by patient."""
    repeats: int = Field(250, ge=1, le=1000)
    """How often cross-validation is repeated, with new folds."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        fit = mean_of_fits(design, folds, executor)
        return TableFit(fit.model, fit.risks, fit)
