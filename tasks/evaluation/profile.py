"""A summary of a version's training data, which new cases are held against."""

import math
from bisect import bisect_left, bisect_right
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.evaluation.clusters import cluster_size
from thyroflow.tasks.evaluation.estimate import Number

LEVELS = np.linspace(0, 1, 21)


class NumberProfile(BaseModel, frozen=True):
    kind: Literal["number"] = "number"
    count: int
    """Values that are not blank. With none, the summaries are NaN or empty."""
    minimum: Number = math.nan
    maximum: Number = math.nan
    mean: Number = math.nan
    sd: Number = math.nan
    quantiles: tuple[float, ...] = ()
    """At `LEVELS`: every 5% from the minimum to the maximum."""
    bins: tuple[int, ...] = ()
    """The values below the first quantile, equal to it, up to the next, equal to that, and on."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            return cls(count=0)
        quantiles = values[np.rint(LEVELS * (len(values) - 1)).astype(int)]
        return cls(
            count=len(values),
            minimum=values[0],
            maximum=values[-1],
            mean=values.mean(),
            sd=values.std(ddof=1) if len(values) > 1 else 0,
            quantiles=quantiles.tolist(),
            bins=_binned(quantiles, values).tolist(),
        )

    @property
    def median(self) -> float:
        return self.quantiles[len(LEVELS) // 2] if self.count else math.nan

    def binned(self, values: Floats) -> Ints:
        """Other values, counted as `bins` counts the training values."""
        return _binned(np.array(self.quantiles), values)

    def tied_with(self, value: float) -> int:
        """The training values that equal `value`, where it is one of the quantiles; else 0."""
        below, up_to = bisect_left(self.quantiles, value), bisect_right(self.quantiles, value)
        return self.bins[below + up_to] if up_to > below else 0

    def percentile(self, value: float) -> float:
        """The share of training values under `value`, from 0 to 100. Ties count half."""
        place = int(self.binned(np.array([value])).argmax())
        within = 0.5
        if value not in self.quantiles and self.minimum < value < self.maximum:
            low, high = self.quantiles[place // 2 - 1 : place // 2 + 1]
            within = (value - low) / (high - low)
        return 100 * (sum(self.bins[:place]) + within * self.bins[place]) / self.count

    @cached_property
    def normal_scores(self) -> Floats:
        """Each bin in training SDs from the mean, on the scale that makes the values normal."""
        bins = np.array(self.bins)
        ranks = (bins.cumsum() - bins / 2 + 0.5) / (self.count + 1)
        scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
        scores -= bins @ scores / self.count
        spread = math.sqrt(bins @ scores**2 / self.count)
        return scores / spread if self.minimum < self.maximum else scores


class CategoryProfile(BaseModel, frozen=True):
    kind: Literal["category"] = "category"
    counts: dict[str, int]

    @property
    def count(self) -> int:
        return sum(self.counts.values())


class Profile(BaseModel, frozen=True):
    cases: int
    columns: dict[str, Annotated[NumberProfile | CategoryProfile, Field(discriminator="kind")]]
    risk: NumberProfile
    rejected_share: float
    cluster_size: float | None = None
    """How many training cases are worth one patient, where that is known."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, risk: Floats, rejected_share: float, patients: Ints | None = None
    ) -> Self:
        return cls(
            cases=len(table),
            columns={str(name): _summary(column) for name, column in table.items()},
            risk=NumberProfile.of(risk),
            rejected_share=rejected_share,
            cluster_size=None if patients is None else cluster_size(patients),
        )


def _summary(column: "pd.Series") -> NumberProfile | CategoryProfile:
    if pd.api.types.is_numeric_dtype(column):
        return NumberProfile.of(column.to_numpy(float))
    counts = column.value_counts().sort_index()
    return CategoryProfile(counts={str(name): int(count) for name, count in counts.items()})


def _binned(quantiles: Floats, values: Floats) -> Ints:
    places = quantiles.searchsorted(values, "left") + quantiles.searchsorted(values, "right")
    return np.bincount(places, minlength=2 * len(quantiles) + 1)
