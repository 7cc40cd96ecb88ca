"""The learner `equation`: a published logistic model, taken as it is written."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, OutOfFold
from thyroflow.tasks.core.text import listed, suggestion
from thyroflow.tasks.learners.design import Term, categories, is_among
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_learner import FoldedLearner
from thyroflow.tasks.learners.table_model import TableModel


@dataclass(frozen=True)
class EquationFindings:
    training: Labelled
    groups: str | None


class Equation(FoldedLearner):
    """Never refitted or recalibrated. It has no value for a blank, so a blank gets no risk."""

    learns: ClassVar[bool] = False

    intercept: float
    """The constant of the log odds."""
    coefficients: dict[str, float] = Field(min_length=1)
    """Log odds per unit of each column, or for a category, as in {age = 0.02, "sex=F" = -0.4}."""

    @field_validator("coefficients")
    @classmethod
    def _one_coefficient_a_term(cls, coefficients: dict[str, float]) -> dict[str, float]:
        seen: dict[Term, str] = {}
        for name in coefficients:
            term = term_named(name.casefold())
            if "" in term:
                raise ValueError(f'"{name}" is neither a column nor column=category')
            if seen.setdefault(term, name) != name:
                raise ValueError(f'"{seen[term]}" and "{name}" are the same term')
        return coefficients

    def added_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term_named(name).column for name in self.coefficients))

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        self.check_groups(training)
        names = sorted(name for name, weight in self.coefficients.items() if weight)
        terms, table = [term_named(name) for name in names], training.data.table
        for term in terms:
            _check(term, table)
        # A spelling that the cohort lacks, such as "female" for F, must not pass as "not F".
        levels = {c: categories(table[c]) for c, x in terms if x and table[c].notna().any()}
        model = TableModel(
            replace(Preparation.unchanged(terms), levels=levels),
            Linear(self.intercept, np.array([self.coefficients[name] for name in names])),
        )
        folds = self.make_folds(training)
        risks = np.tile(model.predict(training.data).risk, (len(folds), 1))
        return Fit(model, OutOfFold(risks, folds), EquationFindings(training, self.groups))


def term_named(name: str) -> Term:
    column, equals, level = name.partition("=")
    return Term(column.strip(), level.strip() if equals else None)


def _check(term: Term, table: pd.DataFrame) -> None:
    column, level = term
    place = f"[model] coefficients, {term.name}:"
    if column not in table:
        hint = suggestion(column, table.columns)
        raise InputError(f"{place} there is no column or feature called {column}.{hint}")
    cells = table[column].dropna()
    if cells.empty:
        return
    if pd.api.types.is_numeric_dtype(cells):
        if level is not None:
            raise InputError(f"{place} {column} holds numbers. List it as categorical in [cohort].")
    elif level is None:
        example = f'"{column}={categories(cells)[0]}"'
        raise InputError(f"{place} {column} holds categories. Name one, as in {example}.")
    elif not is_among(cells, [level]).any():
        raise InputError(
            f"{place} no training case has {column} = {level}; the categories are "
            f"{listed(sorted(categories(cells)))}. Correct the spelling or leave the term out."
        )
