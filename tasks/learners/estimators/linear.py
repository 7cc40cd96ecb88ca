"""An intercept and a weighted sum."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Floats


@dataclass(frozen=True)
class Linear:
    intercept: float
    coefficients: Floats

    @classmethod
    def of(cls, beta: Floats) -> Self:
        """From the intercept followed by the coefficients."""
        return cls(float(beta[0]), beta[1:])

    def score(self, x: Floats) -> Floats:
        # Not a matrix product, whose last digit depends on how many cases share the call.
        total: Floats = np.multiply(x, self.coefficients, order="C").sum(axis=1)
        return self.intercept + total
