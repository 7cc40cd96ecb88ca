"""How much each column moved one case's score."""

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.learners.estimators import Estimator, Linear

_ORDERS = 16


def contributions(estimator: Estimator, case: Floats, typical: Floats, column: Ints) -> Floats:
    """Shapley values by column, which add up to the score of `case` minus that of `typical`.

    Both are prepared (terms,), and `column` numbers each term's column. The values are exact for
    a linear model, and otherwise a mean over seeded orders of the columns and their reverses.
    """
    if isinstance(estimator, Linear):
        return np.bincount(column, estimator.coefficients * (case - typical)).astype(np.float64)
    count, rng = len(np.unique(column)), np.random.default_rng(0)
    total = np.zeros(count)
    for _ in range(_ORDERS):
        drawn = rng.permutation(count)
        for turn in (drawn, count - 1 - drawn):
            changed = turn[column] < np.arange(count + 1)[:, None]
            total += np.diff(estimator.score(np.where(changed, case, typical)))[turn]
    return total / (2 * _ORDERS)
