"""The step before every table learner: filter, impute, encode and scale.

Fit it inside each fold. `Preparation.fit(training).apply(data)` is the short way; for many
folds make one `Design` and call `prepare(design.take(rows))`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Dataset, Floats, Ints, Labelled
from thyroflow.tasks.learners.design import Design, Term, encode, is_among
from thyroflow.tasks.learners.icc import reproducible

_PER_TERM = {"fill": np.nan, "low": -np.inf, "high": np.inf, "centre": 0.0, "scale": 1.0}
"""The arrays of a preparation, each with the value that does nothing."""


@dataclass(frozen=True)
class Preparation:
    """Turns a table into (cases, terms): blanks become `fill`, then (x − centre) / scale."""

    terms: tuple[Term, ...]
    levels: Mapping[str, tuple[str, ...]]
    """The categories seen in training, the reference first."""
    fill: Floats
    low: Floats
    high: Floats
    """Measured features have long tails, so they are held within their training range."""
    centre: Floats
    scale: Floats

    @staticmethod
    def fit(training: Labelled, columns: Sequence[str] | None = None) -> "Preparation":
        """Learn from `columns`, by default the covariates and the features."""
        return prepare(Design.of(training, columns)).preparation

    @classmethod
    def unchanged(cls, terms: Sequence[Term]) -> Self:
        """One that only encodes, and leaves blanks as NaN."""
        arrays = {name: np.full(len(terms), idle) for name, idle in _PER_TERM.items()}
        return cls(tuple(terms), {}, **arrays)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.column for term in self.terms))

    def apply(self, data: Dataset) -> Floats:
        """(cases, terms). A category unseen in training counts as the commonest."""
        return self.standardise(encode(data.table, self.terms))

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
        for column, levels in self.levels.items():
            known &= is_among(data.table[column], levels) | data.table[column].isna().to_numpy()
        return known

    def keep(self, positions: Ints) -> Self:
        """The same for some of the terms, in the order given."""
        terms = tuple(self.terms[at] for at in positions.tolist())
        arrays = {name: getattr(self, name)[positions] for name in _PER_TERM}
        return type(self)(terms, _levels_of(terms, self.levels), **arrays)

    def join(self, other: Self) -> Self:
        """These terms, then the other's."""
        arrays = {name: np.append(getattr(self, name), getattr(other, name)) for name in _PER_TERM}
        return type(self)(self.terms + other.terms, {**self.levels, **other.levels}, **arrays)

    def sample(self) -> Dataset:
        """Three generated cases around the centre. Arithmetic, so no library can change them."""
        table: dict[str, Any] = {}
        for at, (column, level) in enumerate(self.terms):
            if level is None:
                steps = ((np.arange(3) + at) % 3 - 1) / 2
                table[column] = self.centre[at] + self.scale[at] * steps
            else:
                levels = self.levels.get(column, (level,))
                table[column] = [levels[row % len(levels)] for row in range(3)]
        return Dataset(pd.DataFrame(table, index=pd.RangeIndex(3)), covariates=self.columns)

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: a fill or limit that does nothing is left out."""
        terms = [
            term._asdict()
            | {n: float(x) for n in _PER_TERM if np.isfinite(x := getattr(self, n)[at])}
            for at, term in enumerate(self.terms)
        ]
        return {"terms": terms, "levels": dict(self.levels)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        terms = stored["terms"]
        return cls(
            tuple(Term(term["column"], term["level"]) for term in terms),
            {column: tuple(levels) for column, levels in stored["levels"].items()},
            **{n: np.array([term.get(n, idle) for term in terms]) for n, idle in _PER_TERM.items()},
        )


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

    blank = np.isnan(x)
    indicator = (low == 0) & (high == 1)
    indicator[indicator] = ~(x[:, indicator] % 1 > 0).any(axis=0)
    fill = _medians(x, len(x) - blank.sum(axis=0))
    fill[indicator] = np.floor(fill[indicator])
    np.copyto(x, fill, where=blank)

    centre = np.where(indicator, 0, x.mean(axis=0))
    x -= centre
    scale = np.where(indicator, 1, np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)))
    x /= scale

    terms = tuple(design.terms[at] for at in positions.tolist())
    held = design.is_feature[positions]
    low, high = np.where(held, low, -np.inf), np.where(held, high, np.inf)
    levels = _levels_of(terms, design.levels)
    return Prepared(Preparation(terms, levels, fill, low, high, centre, scale), positions, x)


def _medians(x: Floats, filled: Ints) -> Floats:
    """Several times faster than `np.nanmedian`, which would take most of a fit's time."""
    ordered, columns = np.sort(x, axis=0), np.arange(x.shape[1])
    medians: Floats = (ordered[(filled - 1) // 2, columns] + ordered[filled // 2, columns]) / 2
    return medians


def _levels_of(
    terms: Sequence[Term], levels: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    return {column: levels[column] for column, _ in terms if column in levels}
