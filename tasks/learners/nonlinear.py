"""The learners `forest`, `xgboost`, `svm` and `mlp`: fitted once, calibrated out of fold."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Estimator, Linear, fit_mlp, fit_svm
from thyroflow.tasks.learners.folds import cross_validate, join_folds
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.screening import anova, column_numbers, strongest
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.learners.trees import Boosted, Forest, fit_forest, fit_xgboost


@dataclass(frozen=True)
class NonlinearFindings:
    description: str
    x: Floats
    """The prepared training cases."""


class _Nonlinear(TableLearner):
    max_columns: int = Field(50, ge=1)
    """How many features, and how many covariates, each fit keeps: the strongest by ANOVA."""

    @abstractmethod
    def estimate(self, x: Floats, design: Design) -> Estimator: ...

    @abstractmethod
    def describe(self) -> str: ...

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        scores = join_folds(folds, cross_validate(self._fold, design, folds, executor))
        # On a worker as well, so that this process never imports the library that fits.
        ((prepared, estimator),) = executor.map(_Nonlinear._fit, self, [design])
        calibration = PlattScaling.fit(scores, design.outcome)
        model = TableModel(prepared.preparation, estimator, calibration)
        findings = NonlinearFindings(self.describe(), prepared.x)
        return TableFit(model, calibration.apply(scores), findings)

    def _fit(self, design: Design) -> tuple[Prepared, Estimator]:
        prepared = prepare(design)
        p, column = anova(prepared, design.outcome), column_numbers(prepared.preparation.terms)
        measured = design.is_feature[prepared.positions]
        kept = np.zeros(len(p), dtype=bool)
        for own in (measured, ~measured):
            kept[own] = strongest(p[own], column[own], self.max_columns)
        prepared = prepared.keep(np.flatnonzero(kept))
        if not kept.any():
            return prepared, Linear(0.0, np.empty(0))
        estimator = self.estimate(prepared.x, design)
        if isinstance(estimator, Forest | Boosted):
            used, estimator = estimator.without_unused_terms()
            prepared = prepared.keep(used)
        return prepared, estimator

    def _fold(self, training: Design, held_out: Design) -> Floats:
        prepared, estimator = self._fit(training)
        return prepared.preparation.rising(estimator.score, prepared.apply(held_out))


class ForestLearner(_Nonlinear):
    """A random forest whose trees draw patients."""

    trees: int = Field(300, ge=1, le=10_000)
    """How many trees vote."""
    min_leaf: int = Field(3, ge=1)
    """The fewest cases in a leaf."""

    def estimate(self, x: Floats, design: Design) -> Estimator:
        outcome, patients = design.outcome, design.patients
        return fit_forest(
            x, outcome, patients, seed=self.seed, trees=self.trees, min_leaf=self.min_leaf
        )

    def describe(self) -> str:
        return f"A random forest of {self.trees} trees, with {self.min_leaf} or more cases a leaf"


class XgboostLearner(_Nonlinear):
    """Gradient-boosted trees."""

    trees: int = Field(200, ge=1, le=10_000)
    """How many trees are added up."""
    depth: int = Field(3, ge=1, le=12)
    """The most splits from a tree's root to a leaf."""
    rate: float = Field(0.05, gt=0, le=1)
    """The share of each tree's step that is taken."""

    def estimate(self, x: Floats, design: Design) -> Estimator:
        return fit_xgboost(
            x, design.outcome, seed=self.seed, trees=self.trees, depth=self.depth, rate=self.rate
        )

    def describe(self) -> str:
        return f"XGBoost with {self.trees} trees of depth {self.depth} at a rate of {self.rate:g}"


class SvmLearner(_Nonlinear):
    """A support vector machine with a radial kernel."""

    cost: float = Field(1.0, gt=0, le=1e4)
    """The price of a case on the wrong side of the margin; higher fits more closely."""

    def estimate(self, x: Floats, design: Design) -> Estimator:
        return fit_svm(x, design.outcome, cost=self.cost)

    def describe(self) -> str:
        return f"A class-weighted support vector machine with a radial kernel and C = {self.cost:g}"


class MlpLearner(_Nonlinear):
    """A perceptron with one hidden layer."""

    units: int = Field(16, ge=1, le=1024)
    """The width of the hidden layer."""
    decay: float = Field(5.0, gt=0)
    """The penalty on squared weights; higher is smoother."""

    def estimate(self, x: Floats, design: Design) -> Estimator:
        return fit_mlp(x, design.outcome, seed=self.seed, units=self.units, decay=self.decay)

    def describe(self) -> str:
        return f"A perceptron with {self.units} hidden units and a weight decay of {self.decay:g}"
