"""A table as one matrix of numbers, made once so that a thousand folds need no pandas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.limits import MAX_CATEGORIES

MIN_CATEGORY_PATIENTS = 5
"""With fewer, a category's risk is mostly the penalty's guess."""

Categories = Mapping[str, tuple[str, ...]]
"""By column."""


class Term(NamedTuple):
    """A column of numbers or of grades, or the indicator of one category of a column."""

    column: str
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


def encode(table: pd.DataFrame, terms: Sequence[Term], grades: Categories) -> Floats:
    """(cases, terms) in the table's own units, NaN for a blank. Grades count from 0."""
    values = np.empty((len(table), len(terms)))
    numbers = [
        at for at, (column, level) in enumerate(terms) if level is None and column not in grades
    ]
    values[:, numbers] = table[[terms[at].column for at in numbers]].to_numpy(dtype=np.float64)
    for at, (column, level) in enumerate(terms):
        if level is not None:
            values[:, at] = np.where(table[column].isna(), np.nan, is_among(table[column], [level]))
        elif column in grades:
            ranks = {grade: rank for rank, grade in enumerate(grades[column])}
            values[:, at] = [ranks.get(cell, np.nan) for cell in table[column]]
    return values


def is_among(cells: pd.Series, levels: Sequence[str]) -> Bools:
    """Whether each cell is one of the categories, in any letter case."""
    wanted = {level.casefold() for level in levels}
    return np.array([isinstance(c, str) and c.casefold() in wanted for c in cells], dtype=bool)


@dataclass(frozen=True)
class Design:
    """Labelled cases, encoded but not yet filtered, imputed or scaled."""

    terms: tuple[Term, ...]
    """Sorted by name, so that no result depends on the order of the table's columns."""
    levels: Categories
    """The commonest comes first. Each has a term, so that a penalty pulls it towards the mean of
    all and not towards one of them; of two categories, one term says all."""
    is_feature: Bools
    """(terms,): whether the extractor measured it."""
    values: Floats
    """(cases, terms)"""
    replicates: Mapping[str, Floats]
    """(cases, terms) by reader, NaN where that reader gave nothing."""
    outcome: Bools
    patients: Ints
    grades: Categories = field(default_factory=dict)
    """The ordinal columns, each of which is one term."""
    rare: Categories = field(default_factory=dict)

    @classmethod
    def of(cls, training: Labelled, columns: Sequence[str] | None = None) -> Self:
        """Encode `columns`, by default the covariates and the features."""
        data = training.data
        chosen = sorted(set((*data.covariates, *data.features) if columns is None else columns))
        numeric = set(data.table.select_dtypes(["number", "bool"]).columns)
        grades = {name: data.grades[name] for name in chosen if name in data.grades}
        levels = {
            n: categories(data.table[n]) for n in chosen if n not in numeric and n not in grades
        }
        terms: list[Term] = []
        for name in chosen:
            if name not in levels:
                terms.append(Term(name))
            else:
                terms += [Term(name, x) for x in levels[name][len(levels[name]) <= 2 :]]
        features = set(data.features)
        is_feature = np.array([term.column in features for term in terms], dtype=bool)
        names = [term.name for term in terms]
        replicates = {
            reader: np.where(is_feature, table.reindex(columns=names).to_numpy(np.float64), np.nan)
            for reader, table in sorted(training.replicates.items())
        }
        return cls(
            tuple(terms),
            levels,
            is_feature,
            encode(data.table, terms, grades),
            replicates,
            training.outcome,
            training.patients,
            grades,
            {name: _rare(data.table[name], training.patients) for name in levels},
        )

    def against_commonest(self) -> Self:
        """Without each commonest category's term, as fits without a penalty need it."""
        return self.keep(np.flatnonzero(~are_commonest(self.terms, self.levels)))

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            values=self.values[rows],
            replicates={reader: values[rows] for reader, values in self.replicates.items()},
            outcome=self.outcome[rows],
            patients=self.patients[rows],
        )

    def keep(self, positions: Ints) -> Self:
        """The same cases with some of the terms."""
        return replace(
            self,
            terms=tuple(self.terms[at] for at in positions.tolist()),
            is_feature=self.is_feature[positions],
            values=self.values.take(positions, axis=1),
            replicates={reader: x.take(positions, axis=1) for reader, x in self.replicates.items()},
        )


def are_commonest(terms: Sequence[Term], levels: Categories) -> Bools:
    return np.array([x is not None and x == levels[name][0] for name, x in terms], dtype=bool)


def _rare(cells: pd.Series, patients: Ints) -> tuple[str, ...]:
    counts = pd.Series(patients).groupby(cells.to_numpy()).nunique()
    return tuple(map(str, counts.index[counts < MIN_CATEGORY_PATIENTS]))


def categories(cells: pd.Series) -> tuple[str, ...]:
    """The commonest, then the others in order."""
    counts = cells.value_counts().sort_index()
    if len(counts) > MAX_CATEGORIES:
        raise InputError(
            f"Column {cells.name} has {len(counts)} different categories, and a model takes at "
            f"most {MAX_CATEGORIES}. If it holds IDs or free text, take it out of covariates."
        )
    if counts.empty:
        return ()
    commonest = counts.idxmax()
    return (str(commonest), *(str(level) for level in counts.index if level != commonest))
