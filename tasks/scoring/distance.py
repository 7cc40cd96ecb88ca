"""How far a case lies from the training patients, in many columns at once.

It is Mahalanobis's distance under probabilistic PCA, after robust scaling. What is kept are
medians, spreads and at most a quarter as many axes as there were cases: no case can be read
back from them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats

_KNEE = 3.0
"""In robust SDs. Beyond it values count logarithmically, since most features have long tails."""
_MOST_AXES = 100
_LEAST_VARIANCE = 0.05
"""Added along every axis, or columns that were equal in training could never differ."""


@dataclass(frozen=True)
class Distance:
    median: Floats
    scale: Floats
    centre: Floats
    spread: Floats
    """With `centre`, standardises the values once they are scaled and squashed."""
    axes: Floats
    """(columns, axes)"""
    variances: Floats
    rest: float
    """The variance in every other direction."""

    @classmethod
    def fit(cls, x: Floats) -> Self:
        """`x` is (cases, columns), with NaN for a blank."""
        cases, columns = x.shape
        low, median, high = _quartiles(x)
        offsets = np.nan_to_num(x - median)
        # Where most cases share a value, the quartiles say nothing about the others.
        deviation = np.sqrt((offsets**2).mean(axis=0))
        scale = np.where(high - low > 1e-3 * deviation, (high - low) / 1.349, deviation)
        scale[scale <= 1e-10 * np.abs(median)] = np.inf
        z = _squashed(offsets / scale)
        centre, spread = z.mean(axis=0), z.std(axis=0).clip(1)
        z = (z - centre) / spread

        variances, vectors = np.linalg.eigh((z @ z.T if cases < columns else z.T @ z) / cases)
        kept = min(_MOST_AXES, cases // 4, np.count_nonzero(variances > 1e-9))
        variances, vectors = variances[::-1], vectors[:, ::-1][:, :kept]
        axes = z.T @ vectors / np.sqrt(cases * variances[:kept]) if cases < columns else vectors
        rest = float(variances[kept:].sum()) / max(1, columns - kept) + _LEAST_VARIANCE
        return cls(median, scale, centre, spread, axes, variances[:kept] + _LEAST_VARIANCE, rest)

    def of(self, x: Floats) -> Floats:
        """(cases,), in SDs. A blank adds nothing."""
        z = self._standardised(x)
        distances: Floats = np.sqrt(np.einsum("ij,ij->i", z, self._pull(z)).clip(0))
        return distances

    def surprises(self, case: Floats) -> Floats:
        """(columns,): by how many SDs each value differs from what the case's others suggest."""
        diagonal = 1 / self.rest + self.axes**2 @ self._excess
        surprises: Floats = self._pull(self._standardised(case[None]))[0] / np.sqrt(diagonal)
        return surprises

    @property
    def _excess(self) -> Floats:
        return 1 / self.variances - 1 / self.rest

    def _pull(self, z: Floats) -> Floats:
        """`z` times the inverse of the covariance."""
        pull: Floats = z / self.rest + (z @ self.axes * self._excess) @ self.axes.T
        return pull

    def _standardised(self, x: Floats) -> Floats:
        """Each blank gets the value that is likeliest beside the case's other values."""
        blank: Bools = np.isnan(x)
        z = (_squashed((x - self.median) / self.scale) - self.centre) / self.spread
        z[blank] = 0
        for row in np.flatnonzero(blank.any(axis=1)):
            own = self.axes[blank[row]]
            precision = np.eye(len(own)) / self.rest + (own * self._excess) @ own.T
            z[row, blank[row]] = -np.linalg.solve(precision, self._pull(z[row])[blank[row]])
        return z


def _squashed(z: Floats) -> Floats:
    return _KNEE * np.arcsinh(z / _KNEE)


def _quartiles(x: Floats) -> Floats:
    """(3, columns), and 0 for a column of blanks. `np.nanquantile` would take most of a fit."""
    ordered, last = np.sort(x, axis=0), (~np.isnan(x)).sum(axis=0).clip(1) - 1
    places = np.rint(np.outer([0.25, 0.5, 0.75], last)).astype(int)
    quartiles: Floats = np.nan_to_num(np.take_along_axis(ordered, places, axis=0))
    return quartiles
