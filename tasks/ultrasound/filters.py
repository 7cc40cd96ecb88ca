"""The few passes over every pixel that the families share."""

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel
from thyroflow.tasks.ultrasound.canvas import Plane

_ONE, _DIAGONAL = np.float32(1), np.float32(np.sqrt(2))


@inner
def _spline(a: Plane, b: Plane, c: Plane, d: Plane, e: Plane, out: Plane) -> None:
    for x in range(len(out)):
        total = a[x] + e[x] + np.float32(4) * (b[x] + d[x]) + np.float32(6) * c[x]
        out[x] = total * np.float32(1 / 16)


@inner
def _mirror(index: int, size: int) -> int:
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@kernel("f4[:, ::1](f4[:, ::1], i8)")
def smoothed(plane: Plane, level: int) -> Plane:
    """One step of the undecimated B-spline wavelet transform, with edges mirrored.

    Applied for levels 1, 2, 3 and 4 in turn, it blurs by about 1, 2.2, 4.6 and 9.2 pixels.
    """
    height, width = plane.shape
    hole = 1 << (level - 1)
    result = np.empty_like(plane)
    line = np.empty(width + 4 * hole, np.float32)
    middle = line[2 * hole : 2 * hole + width]
    for y in range(height):
        _spline(
            plane[_mirror(y - 2 * hole, height)],
            plane[_mirror(y - hole, height)],
            plane[y],
            plane[_mirror(y + hole, height)],
            plane[_mirror(y + 2 * hole, height)],
            middle,
        )
        for x in range(2 * hole):
            line[x] = middle[_mirror(x - 2 * hole, width)]
            line[2 * hole + width + x] = middle[_mirror(width + x, width)]
        _spline(line, line[hole:], line[2 * hole :], line[3 * hole :], line[4 * hole :], result[y])
    return result


@inner
def _from_row(row: Plane, done: Plane) -> None:
    for x in range(1, len(row) - 1):
        slanted = min(done[x - 1], done[x + 1]) + _DIAGONAL
        row[x] = min(row[x], min(done[x] + _ONE, slanted))


@kernel("f4[:, ::1](b1[:, ::1])")
def signed_distance(mask: Bools) -> Plane:
    """Pixels to the mask's edge, negative inside, by steps to the eight neighbours.

    It is within 8% and a pixel of the straight distance, which SciPy takes far longer to find.
    """
    height, width = mask.shape
    away = np.full((height + 2, width + 2), height + width, np.float32)
    for y in range(height):
        for x in range(width):
            if mask[y, x] != mask[y, max(x - 1, 0)]:
                away[y + 1, x] = away[y + 1, x + 1] = 0.5
            if mask[y, x] != mask[max(y - 1, 0), x]:
                away[y, x + 1] = away[y + 1, x + 1] = 0.5
    for y in range(1, height + 1):
        _from_row(away[y], away[y - 1])
        for x in range(1, width + 1):
            if away[y, x - 1] + _ONE < away[y, x]:
                away[y, x] = away[y, x - 1] + _ONE
    for y in range(height, 0, -1):
        _from_row(away[y], away[y + 1])
        for x in range(width, 0, -1):
            if away[y, x + 1] + _ONE < away[y, x]:
                away[y, x] = away[y, x + 1] + _ONE
    signed = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            signed[y, x] = -away[y + 1, x + 1] if mask[y, x] else away[y + 1, x + 1]
    return signed


@kernel("f8[:, ::1](f4[:, ::1], b1[:, ::1], f8[:, :], f8[:, :])")
def sample(plane: Plane, usable: Bools, y: Floats, x: Floats) -> Floats:
    """Bilinear values at (lines, points) positions; NaN off the plane and where not `usable`."""
    values = np.full(y.shape, np.nan)
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            v, u = y[i, j], x[i, j]
            if 0 <= v < plane.shape[0] - 1 and 0 <= u < plane.shape[1] - 1:
                row, column = int(v), int(u)
                if usable[row, column]:
                    v, u = v - row, u - column
                    upper = (1 - u) * plane[row, column] + u * plane[row, column + 1]
                    lower = (1 - u) * plane[row + 1, column] + u * plane[row + 1, column + 1]
                    values[i, j] = (1 - v) * upper + v * lower
    return values
