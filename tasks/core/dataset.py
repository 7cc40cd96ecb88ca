"""Cases as learners and models see them: numbers and categories, and no IDs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thyroflow.tasks.core.extractor import Arrays

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Texts = NDArray[np.str_]


@dataclass(frozen=True)
class Dataset:
    """One row per case."""

    table: pd.DataFrame
    """Numbers are float64 and categories are text; blanks are NaN. The index counts from 0.

    Besides `covariates` and `features` it holds the columns that candidates add.
    """
    covariates: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    """The extractor's values."""
    arrays: tuple[tuple[Arrays, ...], ...] | None = None
    """Each case's arrays, where the extractor keeps any."""
    strata: Texts | None = None
    grades: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The categories of each ordinal column, from the lowest risk up."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            table=self.table.iloc[rows].reset_index(drop=True),
            arrays=None if self.arrays is None else tuple(self.arrays[row] for row in rows),
            strata=None if self.strata is None else self.strata[rows],
        )


@dataclass(frozen=True)
class Labelled:
    """Cases with their outcomes."""

    data: Dataset
    outcome: Bools
    patients: Ints
    """Cases with the same number stay together in every fold and bootstrap."""
    replicates: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Features from other readers' masks, row for row; all NaN for a case that has none."""
    groups: Texts | None = None
    """The `groups` column of `[model]`, for describing features. It never reaches a model."""

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            data=self.data.take(rows),
            outcome=self.outcome[rows],
            patients=self.patients[rows],
            replicates={
                reader: table.iloc[rows].reset_index(drop=True)
                for reader, table in self.replicates.items()
            },
            groups=None if self.groups is None else self.groups[rows],
        )
