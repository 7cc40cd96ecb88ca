"""A number with its 95% interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

Z = NormalDist().inv_cdf(0.975)

Number = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value),
    PlainSerializer(lambda value: value if math.isfinite(value) else None, float | None, "json"),
]
"""NaN where it cannot be computed. JSON has no NaN, so there it is null."""


@dataclass(frozen=True)
class Estimate:
    value: Number
    low: Number
    high: Number

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.2f}"` is "0.85 (0.79 to 0.91)"."""
        value, low, high = (shown(n, spec or ".2f") for n in (self.value, self.low, self.high))
        if math.isinf(self.value):
            return f"{low} or more" if self.value > 0 else f"{high} or less"
        return value if math.isnan(self.low) else f"{value} ({low} to {high})"


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def shown(number: float, spec: str = ".2f") -> str:
    if math.isnan(number):
        return "n/a"
    return format(number, f"z{spec}").replace("-", "−").replace("inf", "∞")


def wald(value: float, error: float) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error)


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def logit(p: float) -> float:
    return math.log(p / (1 - p))
