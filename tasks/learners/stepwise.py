"""The learner `stepwise`: forward selection with removal, a column at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.regression import (
    UNPENALISED,
    expit,
    fit_logistic,
    fit_rising,
    log_loss,
    with_ones,
)
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.design import Design, are_commonest
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.folds import cross_validate, join_folds
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.screening import anova, column_numbers, screened
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel

ENTER, REMOVE = 0.05, 0.10


@dataclass(frozen=True)
class Step:
    column: int
    added: bool
    p: float


def select_stepwise(x: Floats, column: Ints, outcome: Bools) -> tuple[Bools, list[Step]]:
    """Which terms end in the model, and how. `column` numbers each term's column.

    The score test lets a column in, and the likelihood-ratio test puts one out.
    """
    inside = np.zeros(len(column), dtype=bool)
    steps: list[Step] = []
    visited = set()
    # The two tests can disagree about a column for ever, so no model is visited twice.
    while inside.tobytes() not in visited:
        visited.add(inside.tobytes())
        fit = _Fit(x[:, inside], outcome)
        step = fit.weakest(column[inside]) or fit.best_newcomer(x[:, ~inside], column[~inside])
        if step is not None:
            inside[column == step.column] = step.added
            steps.append(step)
    return inside, steps


class _Fit:
    def __init__(self, x: Floats, outcome: Bools) -> None:
        self.x, self.outcome = x, outcome
        self.beta = fit_logistic(x, outcome, UNPENALISED)
        log_odds = with_ones(x) @ self.beta
        self.loss, risk = log_loss(log_odds, outcome), expit(log_odds)
        self.root = np.sqrt(np.maximum(risk * (1 - risk), 1e-12))
        self.residual = (outcome - risk) / self.root

    def weakest(self, column: Ints) -> Step | None:
        """Wald's test picks the column to try without, which saves a fit for each of the others."""
        if not len(column):
            return None
        weighted = with_ones(self.x) * self.root[:, None]
        information = weighted.T @ weighted + UNPENALISED * np.eye(len(self.beta))
        covariance, beta = np.linalg.inv(information)[1:, 1:], self.beta[1:]

        def wald(number: int) -> float:
            own = column == number
            statistic = beta[own] @ np.linalg.solve(covariance[own][:, own], beta[own])
            return float(_tail(statistic, own.sum()))

        number = max(np.unique(column).tolist(), key=wald)
        lost = _Fit(self.x[:, column != number], self.outcome).loss - self.loss
        p = float(_tail(2 * lost, (column == number).sum()))
        return Step(number, False, p) if p > REMOVE else None

    def best_newcomer(self, others: Floats, column: Ints) -> Step | None:
        if not len(column):
            return None
        basis, _ = np.linalg.qr(with_ones(self.x) * self.root[:, None])
        novel = others * self.root[:, None]
        novel -= basis @ (basis.T @ novel)
        # The constant keeps out a copy of a term that is in, of which only rounding is left.
        statistic = (self.residual @ novel) ** 2 / (np.einsum("ij,ij->j", novel, novel) + 1e-8)
        freedom = np.bincount(column)[column]
        for number in np.unique(column[freedom > 1]):
            own = novel[:, column == number]
            pull = self.residual @ own
            information = own.T @ own + 1e-8 * np.eye(len(pull))
            statistic[column == number] = pull @ np.linalg.solve(information, pull)
        p = _tail(statistic, freedom)
        best = np.lexsort((-statistic, p))[0]
        return Step(int(column[best]), True, float(p[best])) if p[best] < ENTER else None


def _tail(statistic: Floats | float, freedom: Ints | int | np.integer) -> Floats:
    from scipy.special import chdtrc

    p: Floats = chdtrc(freedom, np.maximum(statistic, 0))
    return p


@dataclass(frozen=True)
class Selection:
    screened: tuple[str, ...]
    """The columns that passed the screen, which the steps name by number."""
    steps: Sequence[Step]
    selected: Prepared
    linear: Linear


@dataclass(frozen=True)
class StepwiseFindings:
    selection: Selection
    shares: Mapping[str, float]
    """The share of folds whose own selection kept each column."""


class Stepwise(TableLearner):
    """Logistic regression on the columns that pass an ANOVA screen and stepwise selection."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        fits = cross_validate(_fold, design, folds, executor)
        scores = join_folds(folds, [scores for scores, _ in fits])
        selection = _select(design)
        calibration = PlattScaling.fit_if_needed(scores, design.outcome)
        model = TableModel(selection.selected.preparation, selection.linear, calibration)
        counts = Counter(column for _, columns in fits for column in columns)
        shares = {column: count / len(fits) for column, count in counts.items()}
        return TableFit(model, calibration.apply(scores), StepwiseFindings(selection, shares))

    def described_columns(self, design: Design, model: TableModel) -> Sequence[str]:
        whole = prepare(design)
        by_p = whole.preparation.keep(np.argsort(anova(whole, design.outcome), kind="stable"))
        return tuple(dict.fromkeys((*model.inputs, *by_p.columns)))


def _select(design: Design) -> Selection:
    passed = screened(prepare(design), design.outcome)
    column = column_numbers(passed.preparation.terms)
    # The tests have no penalty, and count a column's categories but one.
    tested = ~are_commonest(passed.preparation.terms, design.levels)
    inside, steps = select_stepwise(passed.x[:, tested], column[tested], design.outcome)
    selected = passed.keep(np.flatnonzero(np.isin(column, column[tested][inside])))
    # Penalised like `logistic`, since selection goes looking for separation.
    linear = Linear.of(fit_rising(selected.x, design.outcome, selected.preparation.graded))
    return Selection(passed.preparation.columns, steps, selected, linear)


def _fold(training: Design, held_out: Design) -> tuple[Floats, tuple[str, ...]]:
    fit = _select(training)
    return fit.linear.score(fit.selected.apply(held_out)), fit.selected.preparation.columns
