"""The two filters that look at a voxel's nearest neighbours."""

import math

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_SLANT = 0.70711
"""The diagonal samples' offset, rounded as scikit-image rounds it."""


@kernel("void(f8[:, :, ::1], u4[:, ::1], f8[::1], f8[::1])")
def gradient(block: Floats, places: NDArray[np.uint32], spacing_mm: Floats, out: Floats) -> None:
    """The magnitude of the central differences at each (z, y, x) of `places`, as ITK's float32."""
    one = np.uint64(1)
    per_z, per_y, per_x = 0.5 / spacing_mm[0], 0.5 / spacing_mm[1], 0.5 / spacing_mm[2]
    for voxel in range(len(out)):
        z, y, x = places[0, voxel], places[1, voxel], places[2, voxel]
        along_x = (block[z, y, x + one] - block[z, y, x - one]) * per_x
        along_y = (block[z, y + one, x] - block[z, y - one, x]) * per_y
        along_z = (block[z + one, y, x] - block[z - one, y, x]) * per_z
        out[voxel] = np.float32(
            math.sqrt(along_x * along_x + along_y * along_y + along_z * along_z)
        )


@inner
def _between(a: float, b: float, part: float) -> float:
    return (1 - part) * a + part * b


@kernel("void(f8[:, :, ::1], u4[:, ::1], i8, i8, f8[::1])")
def binary_pattern(
    block: Floats, places: NDArray[np.uint32], top: int, left: int, out: Floats
) -> None:
    """The uniform local binary pattern of eight samples at radius 1, within each slice.

    `top` and `left` place the block in its image. Among equal voxels rounding decides the
    comparison, and the rounding of a sample's position depends on where it is.
    """
    one = np.uint64(1)
    for voxel in range(len(out)):
        z, y, x = places[0, voxel], places[1, voxel], places[2, voxel]
        row, column = float(top + y), float(left + x)
        up, down = row - _SLANT - (row - 1), row + _SLANT - row
        back, on = column - _SLANT - (column - 1), column + _SLANT - column
        nw, n, ne = block[z, y - one, x - one], block[z, y - one, x], block[z, y - one, x + one]
        w, own, e = block[z, y, x - one], block[z, y, x], block[z, y, x + one]
        sw, s, se = block[z, y + one, x - one], block[z, y + one, x], block[z, y + one, x + one]
        circle = (
            e,
            _between(_between(n, ne, on), _between(own, e, on), up),
            n,
            _between(_between(nw, n, back), _between(w, own, back), up),
            w,
            _between(_between(w, own, back), _between(sw, s, back), down),
            s,
            _between(_between(own, e, on), _between(s, se, on), down),
        )
        brighter = changes = 0
        before = circle[7] >= own
        for sample in circle:
            bright = sample >= own
            brighter += bright
            changes += bright != before
            before = bright
        out[voxel] = brighter if changes <= 2 else 9
