"""How much each column moves one case's log odds from the training patients' average."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints
from thyroflow.tasks.core.regression import logit
from thyroflow.tasks.evaluation.profile import LEVELS, CategoryProfile, NumberProfile, Profile
from thyroflow.tasks.learners.estimators import Linear, Svm, SvmSum
from thyroflow.tasks.learners.screening import column_numbers
from thyroflow.tasks.learners.table_model import TableModel

_BACKGROUND = 64


@dataclass(frozen=True)
class Contributions:
    """Shapley values against a background of cases that is weighted to have the average risk.

    One typical case would not do: medians all at once are no patient's, and a kernel can give
    them any risk.
    """

    start: float
    """In log odds. With `parts`, it adds up to the case's."""
    parts: Floats
    """One for each of the model's inputs."""

    @classmethod
    def of(cls, model: TableModel, profile: Profile, case: Dataset) -> Self:
        (x,), column = model.preparation.apply(case), column_numbers(model.preparation.terms)
        background = _background(model, profile)
        log_odds = model.calibration.log_odds(model.score(background))
        weights = _tilted(log_odds, float(logit(profile.risk.mean)))
        if isinstance(model.estimator, Linear):
            each = model.estimator.coefficients * (x - weights @ background)
            parts = np.bincount(column, each).astype(np.float64)
        elif isinstance(model.estimator, SvmSum):
            parts = weights @ _summed_walks(model, model.estimator, x, background)
        else:
            parts = weights @ _walks(model, x, background, column)
        return cls(float(weights @ log_odds), model.calibration.slope * parts)


def _background(model: TableModel, profile: Profile) -> Floats:
    """Prepared cases like the training ones, of which a version keeps none but an SVM's."""
    preparation = model.preparation
    if not profile.risk.count:
        return preparation.typical()[None]
    if isinstance(model.estimator, Svm):
        return _support(model.estimator)
    if isinstance(model.estimator, SvmSum):
        return np.hstack([_support(part) for part in model.estimator.parts])
    rng, shares = np.random.default_rng(0), (np.arange(_BACKGROUND) + 0.5) / _BACKGROUND
    table = {n: _quantiles(profile.columns[n], rng.permutation(shares)) for n in model.inputs}
    return preparation.apply(Dataset(pd.DataFrame(table)))


def _support(svm: Svm) -> Floats:
    """From the lowest score up. Columns drawn one by one would lie beyond the kernel's reach."""
    if not len(svm.vectors):
        return np.empty((_BACKGROUND, 0))
    by_score = np.argsort(svm.score(svm.vectors), kind="stable")
    spread = np.linspace(0, len(by_score) - 1, _BACKGROUND).astype(int)
    return np.asarray(svm.vectors[by_score[spread]])


def _quantiles(column: NumberProfile | CategoryProfile, shares: Floats) -> list[float] | list[str]:
    if isinstance(column, CategoryProfile):
        ends = np.cumsum(list(column.counts.values())) / column.count
        return [list(column.counts)[at] for at in ends.searchsorted(shares)]
    # The minimum and the maximum are left out, since either may be wild.
    places = np.abs(shares[:, None] - LEVELS[1:-1]).argmin(axis=1) + 1
    return [column.quantiles[at] for at in places]


def _tilted(values: Floats, mean: float) -> Floats:
    """The evenest weights that give `values` this mean, or else come nearest to it."""
    spread = (values - values.mean()) / (values.std() or 1)
    low, high = -20.0, 20.0
    for _ in range(60):
        weights: Floats = np.exp((low + high) / 2 * spread)
        weights /= weights.sum()
        low, high = ((low + high) / 2, high) if weights @ values < mean else (low, (low + high) / 2)
    return weights


def _walks(model: TableModel, case: Floats, background: Floats, column: Ints) -> Floats:
    """(background, columns): the steps from each to `case`, column by column in a seeded order."""
    count, rng = column.max() + 1, np.random.default_rng(0)
    steps = np.empty((len(background), count))
    for row, start in enumerate(background):
        turn = rng.permutation(count)
        changed = turn[column] < np.arange(count + 1)[:, None]
        steps[row] = np.diff(model.score(np.where(changed, case, start)))[turn]
    return steps


def _summed_walks(model: TableModel, both: SvmSum, case: Floats, background: Floats) -> Floats:
    """The embedding takes one step, which its channels share evenly."""
    (first, second), terms = both.parts, both.first_vectors.shape[1]
    step = second.score(case[None, terms:]) - second.score(background[:, terms:])
    channels = np.repeat(step[:, None] / (len(case) - terms), len(case) - terms, axis=1)
    if not terms:
        return channels
    own = TableModel(model.preparation.keep(np.arange(terms)), first)
    column = column_numbers(own.preparation.terms)
    return np.hstack([_walks(own, case[:terms], background[:, :terms], column), channels])
