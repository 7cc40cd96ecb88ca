"""Cubic B-spline interpolation along one axis."""

import math

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel

Floats = NDArray[np.float64]

_POLE = math.sqrt(3) - 2


@kernel("void(f8[:, ::1], f8[::1], f8[:, ::1])")
def interpolate(rows: Floats, places: Floats, out: Floats) -> None:
    """Fill `out` with `rows` at the fractional `places`, mirrored at both ends.

    There are at least two rows, and they are overwritten with the spline's coefficients.
    """
    size, width = rows.shape
    period = 2 * size - 2
    # Unser's recursive filter, whose first value sums the mirrored signal.
    weight = 1.0
    start = out[0]
    for k in range(width):
        start[k] = 0.0
    for step in range(period if period < 30 else 30):
        row = rows[step if step < size else period - step]
        for k in range(width):
            start[k] += weight * row[k]
        weight *= _POLE
    for k in range(width):
        rows[0, k] = start[k] / (1 - weight)
    for step in range(1, size):
        row, before = rows[step], rows[step - 1]
        for k in range(width):
            row[k] += _POLE * before[k]
    row, before = rows[size - 1], rows[size - 2]
    for k in range(width):
        row[k] = _POLE / (_POLE * _POLE - 1) * (row[k] + _POLE * before[k])
    for step in range(size - 2, -1, -1):
        row, after = rows[step], rows[step + 1]
        for k in range(width):
            row[k] = _POLE * (after[k] - row[k])

    for index in range(len(places)):
        below = math.floor(places[index])
        t = places[index] - below
        s = 1 - t
        # The filter's gain of 6 cancels the basis functions' sixth.
        wa, wb, wc, wd = s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t
        a = rows[size - 1 - abs((below - 1) % period - size + 1)]
        b = rows[size - 1 - abs(below % period - size + 1)]
        c = rows[size - 1 - abs((below + 1) % period - size + 1)]
        d = rows[size - 1 - abs((below + 2) % period - size + 1)]
        row = out[index]
        for k in range(width):
            row[k] = wa * a[k] + wb * b[k] + wc * c[k] + wd * d[k]
