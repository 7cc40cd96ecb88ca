"""One-way ANOVA of each column against the outcome."""

from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.learners.design import Term
from thyroflow.tasks.learners.preparation import Prepared

SIGNIFICANT = 0.05


def column_numbers(terms: Sequence[Term]) -> Ints:
    """(terms,): each term's column, counted from 0. A column's categories share a number."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(t.column, len(numbers)) for t in terms], dtype=np.int64)


def anova(prepared: Prepared, outcome: Bools) -> Floats:
    """(terms,): the p-value of each term's column, whose categories are tested together."""
    from scipy.special import betainc

    x, y = prepared.x - prepared.x.mean(axis=0), outcome - outcome.mean()
    explained = (y @ x) ** 2 / np.einsum("ij,ij->j", x, x)
    column = column_numbers(prepared.preparation.terms)
    freedom = np.bincount(column)[column]
    for number in np.unique(column[freedom > 1]):
        own = column == number
        weights, _, rank, _ = np.linalg.lstsq(x[:, own], y)
        explained[own], freedom[own] = y @ x[:, own] @ weights, rank
    # The tail of F, written in the share of variance that is left.
    left = np.clip(1 - explained / (y @ y), 0, 1)
    p: Floats = betainc(np.maximum(len(y) - freedom - 1, 1) / 2, freedom / 2, left)
    return p


def screened(prepared: Prepared, outcome: Bools) -> Prepared:
    return prepared.keep(np.flatnonzero(anova(prepared, outcome) < SIGNIFICANT))


def strongest(p: Floats, column: Ints, count: int) -> Bools:
    """(terms,): whether each belongs to one of the `count` columns with the smallest `p`."""
    _, first = np.unique(column, return_index=True)
    return np.isin(column, column[first[np.argsort(p[first], kind="stable")[:count]]])
