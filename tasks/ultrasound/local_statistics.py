"""Statistics of small neighbourhoods, taken on a lattice so that size does not cost time."""

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel
from thyroflow.tasks.ultrasound.canvas import Plane
from thyroflow.tasks.ultrasound.values import MIN_PIXELS, Values, known

_STATISTICS = ("contrast", "covariance", "dissimilarity", "correlation")
_REACH = 2


def lattice(region: Bools, most: int) -> Ints:
    """(points, yx): every nth pixel of the region, up to about `most`. Empty if it is absent."""
    count = np.count_nonzero(region)
    if count < MIN_PIXELS:
        return np.empty((0, 2), np.int64)
    step = int(np.ceil(np.sqrt(count / most)))
    picked = region[::step, ::step]
    points: Ints = np.column_stack(np.divmod(np.flatnonzero(picked), picked.shape[1])) * step
    return points


def local_statistics(grey: Plane, region: Bools) -> Values:
    values: Values = {}
    for name, found in zip(_STATISTICS, _windows(grey, lattice(region, 1000)), strict=True):
        found = known(found)
        values |= {f"local_{name}_mean": found.mean(), f"local_{name}_sd": found.std()}
    return values


def local_contrast(grey: Plane, points: Floats) -> Floats:
    """At the pixel nearest to each of (points, yx)."""
    contrast: Floats = _windows(grey, np.rint(points).astype(np.int64))[0]
    return contrast


@inner
def _pairs(window: Plane) -> tuple[float, float, float, float]:
    """The four statistics over all pairs of pixels side by side or one above the other."""
    total = squares = products = apart = 0.0
    side = 2 * _REACH + 1
    for i in range(side):
        for j in range(side - 1):
            for a, b in ((window[i, j], window[i, j + 1]), (window[j, i], window[j + 1, i])):
                a, b = a - window[_REACH, _REACH], b - window[_REACH, _REACH]
                total += a + b
                squares += a * a + b * b
                products += a * b
                apart += abs(a - b)
    pairs = 2 * side * (side - 1)
    mean = total / (2 * pairs)
    variance, covariance = squares / (2 * pairs) - mean**2, products / pairs - mean**2
    correlation = covariance / variance if variance > 1e-4 else np.nan
    return 2 * (variance - covariance), covariance, apart / pairs, correlation


@kernel("f8[:, ::1](f4[:, ::1], i8[:, :])")
def _windows(grey: Plane, points: Ints) -> Floats:
    """(statistics, points), in the 5 × 5 pixels around each; NaN where they leave the picture."""
    found = np.full((4, len(points)), np.nan)
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        if _REACH <= y < grey.shape[0] - _REACH and _REACH <= x < grey.shape[1] - _REACH:
            window = grey[y - _REACH : y + _REACH + 1, x - _REACH : x + _REACH + 1]
            found[0, i], found[1, i], found[2, i], found[3, i] = _pairs(window)
    return found
