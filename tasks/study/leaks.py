"""Noticing a covariate that was filled in after the diagnosis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from thyroflow.tasks.core.case import Value

_AGREEMENT = 0.95
"""The mean of sensitivity and specificity from which one column is too good to be true."""
_MIN_CASES = 5
"""Of each outcome. With fewer, chance alone separates them."""
_SHARE, _LIKELIHOOD_RATIO = 0.25, 50
"""A value of that share of one outcome's cases, and so much rarer in the other, is suspect."""


def gives_away(values: Sequence[Value], outcomes: Sequence[bool]) -> str | None:
    """How one column tells the outcome, if it does."""
    column, outcome = pd.Series(values), np.array(outcomes, dtype=bool)
    filled = column.notna().to_numpy()
    if (agreement := _best_cut(filled.astype(float), outcome)) >= _AGREEMENT:
        return f"whether it is empty tells the outcome with {_percent(agreement)}"
    if telling := _telling_value(column, outcome):
        return telling
    column, outcome = column[filled], outcome[filled]
    if not pd.api.types.is_float_dtype(column):
        # Any category of one case predicts it perfectly, so rare ones count as average.
        groups = pd.Series(outcome, column.index).groupby(column)
        column = groups.transform("mean").mask(
            groups.transform("size") < 3, outcome.sum() / max(len(outcome), 1)
        )
    if (agreement := _best_cut(column.to_numpy(float), outcome)) >= _AGREEMENT:
        return f"alone it tells the outcome with {_percent(agreement)}"
    return None


def _telling_value(column: pd.Series, outcome: np.ndarray) -> str | None:
    """One that was entered for a single outcome, as when cancers were looked up a second time."""
    positives, negatives = int(outcome.sum()), int((~outcome).sum())
    if min(positives, negatives) < _LIKELIHOOD_RATIO / 2:
        return None
    empty = column.isna()
    sides = [
        (f"{value:g}" if isinstance(value, float) else f'"{value}"', column == value, True)
        for value in _commonest(column[outcome])
    ]
    sides += [
        ("a filled cell", ~empty, True),
        ("an empty cell", empty, True),
        ("an empty cell", empty, False),
    ]
    for name, has, side in sides:
        mine, others = outcome == side, outcome != side
        within, outside = int(has[mine].sum()), int(has[others].sum())
        share = within / mine.sum()
        if share >= _SHARE and share >= _LIKELIHOOD_RATIO * (outside + 1) / (others.sum() + 1):
            words = ("positive", "negative") if side else ("negative", "positive")
            return (
                f"{name} is found in {within:,} of {mine.sum():,} {words[0]} cases and in "
                f"{outside:,} of {others.sum():,} {words[1]} ones"
            )
    return None


def _commonest(column: pd.Series) -> list[Value]:
    return list(column.value_counts().index[: int(1 / _SHARE)])


def _best_cut(values: np.ndarray, outcome: np.ndarray) -> float:
    positive, negative = np.sort(values[outcome]), np.sort(values[~outcome])
    if min(len(positive), len(negative)) < _MIN_CASES:
        return 0.5
    below = [np.searchsorted(each, values, "right") / len(each) for each in (positive, negative)]
    return float(0.5 + np.abs(below[0] - below[1]).max() / 2)


def _percent(agreement: float) -> str:
    return f"a balanced accuracy of {agreement:.0%}"
