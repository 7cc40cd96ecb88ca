"""Which features survive the mask being drawn again."""

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.learners.design import Design

MIN_ICC = 0.8
MIN_PAIRS = 5
"""With fewer cases drawn twice, a reader does not judge a feature."""


def icc(first: Floats, second: Floats) -> Floats:
    """ICC(2,1) of Shrout and Fleiss for each column of two readers' (cases, features).

    NaN with under `MIN_PAIRS` pairs, and 0 for a feature that does not vary among them.
    """
    paired = ~(np.isnan(first) | np.isnan(second))
    rows = paired.any(axis=1)
    first, second, paired = first[rows], second[rows], paired[rows]
    pairs = paired.sum(axis=0)
    n = np.maximum(pairs, 2)

    def mean_and_variance(values: Floats) -> tuple[Floats, Floats]:
        mean = np.where(paired, values, 0).sum(axis=0) / n
        return mean, (np.where(paired, values - mean, 0) ** 2).sum(axis=0) / (n - 1)

    # With two readers the mean squares of the two-way ANOVA follow from sums and differences.
    level, of_sums = mean_and_variance(first + second)
    bias, of_differences = mean_and_variance(first - second)
    cases, error, readers = of_sums / 2, of_differences / 2, n * bias**2 / 2
    total = cases + error + 2 * (readers - error) / n
    varies = total > (1e-12 * level) ** 2
    agreement = np.divide(cases - error, total, out=np.zeros(len(n)), where=varies)
    return np.where(pairs >= MIN_PAIRS, agreement, np.nan)


def reproducible(design: Design) -> Bools:
    """(terms,): false where any reader's ICC is `MIN_ICC` or less."""
    kept = np.ones(len(design.terms), dtype=bool)
    for again in design.replicates.values():
        kept &= ~(icc(design.values, again) <= MIN_ICC)
    return kept
