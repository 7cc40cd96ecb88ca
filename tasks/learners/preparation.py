"""The step before every table learner: filter, impute, encode and scale.

Fit it inside each fold. `Preparation.fit(training).apply(data)` is the short way; for many
folds make one `Design` and call `prepare(design.take(rows))`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Dataset, Floats, Ints, Labelled
from thyroflow.tasks.learners.design import (
    Categories,
    Design,
    Term,
    are_commonest,
    encode,
    is_among,
)
from thyroflow.tasks.learners.icc import reproducible

_PER_TERM = {"fill": np.nan, "low": -np.inf, "high": np.inf, "centre": 0.0, "scale": 1.0}
"""The arrays of a preparation, each with the value that does nothing."""
_PER_COLUMN = ("levels", "grades", "rare")


@dataclass(frozen=True)
class Preparation:
    """Turns a table into (cases, terms): blanks become `fill`, then (x − centre) / scale."""

    terms: tuple[Term, ...]
    levels: Categories
    """The categories seen in training, the commonest first."""
    fill: Floats
    low: Floats
    high: Floats
    """Measured features have long tails, so they are held within their training range."""
    centre: Floats
    scale: Floats
    grades: Categories = field(default_factory=dict)
    """Of the ordinal columns, from the lowest up. A term's value is its grade's place, from 0."""
    rare: Categories = field(default_factory=dict)

    @staticmethod
    def fit(training: Labelled, columns: Sequence[str] | None = None) -> "Preparation":
        """Learn from `columns`, by default the covariates and the features."""
        return prepare(Design.of(training, columns)).preparation

    @classmethod
    def unchanged(cls, terms: Sequence[Term]) -> Self:
        """One that only encodes, and leaves blanks as NaN."""
        arrays = {name: np.full(len(terms), idle) for name, idle in _PER_TERM.items()}
        return cls(tuple(terms), {}, grades={}, rare={}, **arrays)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.column for term in self.terms))

    @property
    def graded(self) -> Bools:
        """(terms,)"""
        return np.array([term.column in self.grades for term in self.terms], dtype=bool)

    def apply(self, data: Dataset) -> Floats:
        """(cases, terms). A category unseen in training sets no indicator."""
        return self.standardise(encode(data.table, self.terms, self.grades))

    def rising(self, score: Callable[[Floats], Floats], x: Floats) -> Floats:
        """`score(x)`, made never to fall from one grade to the next, whatever the estimator.

        Each ordinal column is walked through its grades with the others at their typical one.
        Where the score falls, it becomes the mean of its running maximum and minimum.
        """
        if not self.grades:
            return score(x)
        base = np.where(self.graded, self.typical(), x)
        start = score(base)
        total = start.copy()
        for at in np.flatnonzero(self.graded):
            count = len(self.grades[self.terms[at].column])
            steps = (np.arange(count) - self.centre[at]) / self.scale[at]
            own = np.arange(len(self.terms)) == at
            walk = np.array([score(np.where(own, step, base)) for step in steps])
            walk = (np.maximum.accumulate(walk) + np.minimum.accumulate(walk[::-1])[::-1]) / 2
            total += (
                walk[np.abs(steps[:, None] - x[:, at]).argmin(axis=0), np.arange(len(x))] - start
            )
        return total

    def standardise(self, values: Floats) -> Floats:
        x = np.where(np.isnan(values), self.fill, values)
        np.clip(x, self.low, self.high, out=x)
        x -= self.centre
        x /= self.scale
        return x

    def typical(self) -> Floats:
        """(terms,): a case of nothing but blanks, with zeros where there is no fill."""
        typical: Floats = np.nan_to_num(self.standardise(self.fill))
        return typical

    def knows(self, data: Dataset) -> Bools:
        """(cases,): false for a case with a category unseen in training."""
        known = np.ones(len(data), dtype=bool)
        for column, levels in {**self.levels, **self.grades}.items():
            known &= is_among(data.table[column], levels) | data.table[column].isna().to_numpy()
        return known

    def keep(self, positions: Ints) -> Self:
        """The same for some of the terms, in the order given."""
        terms = tuple(self.terms[at] for at in positions.tolist())
        arrays = {name: getattr(self, name)[positions] for name in _PER_TERM}
        return type(self)(terms, **arrays, **_categories_of(terms, self))

    def join(self, other: Self) -> Self:
        """These terms, then the other's."""
        both: dict[str, Any] = {n: {**getattr(self, n), **getattr(other, n)} for n in _PER_COLUMN}
        both |= {name: np.append(getattr(self, name), getattr(other, name)) for name in _PER_TERM}
        return type(self)(self.terms + other.terms, **both)

    def sample(self) -> Dataset:
        """Three generated cases around the centre. Arithmetic, so no library can change them."""
        table: dict[str, Any] = {}
        for at, (column, level) in enumerate(self.terms):
            if level is None and column not in self.grades:
                steps = ((np.arange(3) + at) % 3 - 1) / 2
                table[column] = self.centre[at] + self.scale[at] * steps
            else:
                levels = self.grades.get(column) or self.levels.get(column, (str(level),))
                table[column] = [levels[row % len(levels)] for row in range(3)]
        return Dataset(pd.DataFrame(table, index=pd.RangeIndex(3)), covariates=self.columns)

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: a fill or limit that does nothing is left out."""
        terms = [
            term._asdict()
            | {n: float(x) for n in _PER_TERM if np.isfinite(x := getattr(self, n)[at])}
            for at, term in enumerate(self.terms)
        ]
        return {"terms": terms} | {name: dict(getattr(self, name)) for name in _PER_COLUMN}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        terms = stored["terms"]
        fields: dict[str, Any] = {
            n: np.array([term.get(n, idle) for term in terms]) for n, idle in _PER_TERM.items()
        }
        for name in _PER_COLUMN:
            fields[name] = {column: tuple(own) for column, own in stored.get(name, {}).items()}
        return cls(tuple(Term(term["column"], term["level"]) for term in terms), **fields)


@dataclass(frozen=True)
class Prepared:
    """A preparation with the cases that it was learnt from."""

    preparation: Preparation
    positions: Ints
    """Where its terms stand among those of the design."""
    x: Floats
    """(cases, terms)"""

    def apply(self, other: Design) -> Floats:
        """Prepare other rows of the same design."""
        return self.preparation.standardise(other.values.take(self.positions, axis=1))

    def keep(self, positions: Ints) -> "Prepared":
        return Prepared(
            self.preparation.keep(positions),
            self.positions[positions],
            self.x.take(positions, axis=1),
        )


def prepare(design: Design) -> Prepared:
    """Drop terms that are of no use, fill blanks, and standardise all but indicators.

    A blank becomes the median, or the commonest category. A column of 0 and 1 is an indicator.
    """
    low = np.fmin.reduce(design.values, axis=0)
    high = np.fmax.reduce(design.values, axis=0)
    # Differences of rounding alone would be blown up to unit variance.
    varies = high - low > 1e-10 * np.maximum(np.abs(low), np.abs(high))
    # A model of features that are mostly blank would abstain on most new cases.
    scarce = design.is_feature & (2 * np.isnan(design.values).sum(axis=0) > len(design.values))
    positions = np.flatnonzero(varies & ~scarce & reproducible(design))
    low, high = low[positions], high[positions]
    x = design.values.take(positions, axis=1)

    terms = tuple(design.terms[at] for at in positions.tolist())
    blank = np.isnan(x)
    indicator = (low == 0) & (high == 1)
    indicator[indicator] = ~(x[:, indicator] % 1 > 0).any(axis=0)
    fill = _medians(x, len(x) - blank.sum(axis=0))
    fill[indicator] = np.floor(fill[indicator])
    if design.grades:
        graded = np.array([term.column in design.grades for term in terms], dtype=bool)
        fill[graded] = np.floor(fill[graded])
    if design.levels:
        category = np.array([term.level is not None for term in terms], dtype=bool)
        fill[category] = are_commonest(terms, design.levels)[category]
    np.copyto(x, fill, where=blank)

    centre = np.where(indicator, 0, x.mean(axis=0))
    x -= centre
    scale = np.where(indicator, 1, np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)))
    x /= scale

    held = design.is_feature[positions]
    low, high = np.where(held, low, -np.inf), np.where(held, high, np.inf)
    levels, grades, rare = _categories_of(terms, design).values()
    preparation = Preparation(terms, levels, fill, low, high, centre, scale, grades, rare)
    return Prepared(preparation, positions, x)


def _medians(x: Floats, filled: Ints) -> Floats:
    """Several times faster than `np.nanmedian`, which would take most of a fit's time."""
    ordered, columns = np.sort(x, axis=0), np.arange(x.shape[1])
    medians: Floats = (ordered[(filled - 1) // 2, columns] + ordered[filled // 2, columns]) / 2
    return medians


def _categories_of(terms: Sequence[Term], source: Design | Preparation) -> dict[str, Any]:
    """The `levels`, `grades` and `rare` categories of these terms' columns."""
    columns = {term.column for term in terms}
    return {
        name: {column: own for column, own in getattr(source, name).items() if column in columns}
        for name in _PER_COLUMN
    }
