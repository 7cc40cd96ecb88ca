"""Compiled loops over the pixels around each nucleus. Positions are (x, y) in pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel

Array = NDArray[Any]

_HALO_PX = 2
"""Colours this near a nucleus's edge are a blend of both sides."""


@inner
def _span(centre: float, reach: float, size: int) -> range:
    return range(max(0, int(centre - reach)), min(size, int(centre + reach) + 2))


@kernel("i4[:, ::1](f8[:, ::1], f8[::1], f8, i8, i8)")
def nearest_nuclei(centres: Array, radii: Array, reach: float, height: int, width: int) -> Array:
    """Labels from 1: the nearest nucleus, taken as a circle, within `reach` of each pixel."""
    owners = np.zeros((height, width), np.int32)
    nearest = np.full((height, width), reach, np.float32)
    for nucleus in range(len(radii)):
        x, y = centres[nucleus, 0], centres[nucleus, 1]
        for row in _span(y, radii[nucleus] + reach, height):
            for column in _span(x, radii[nucleus] + reach, width):
                gap = np.sqrt((row - y) ** 2 + (column - x) ** 2) - radii[nucleus]
                if gap < nearest[row, column]:
                    nearest[row, column], owners[row, column] = gap, nucleus + 1
    return owners


@inner
def _add_colour(sums: Array, red: float, green: float, blue: float) -> None:
    high, low = max(red, green, blue), min(red, green, blue)
    spread = max(high - low, 1e-9)
    if high == red:
        sixths = (green - blue) / spread
    elif high == green:
        sixths = 2 + (blue - red) / spread
    else:
        sixths = 4 + (red - green) / spread
    # The circle is cut at green: hue runs from 1/3 through blue and red to 4/3.
    hue = (sixths + (6 if sixths < 2 else 0)) / 6
    sums[1] += 1
    for index, value in enumerate((hue, (high - low) / max(high, 1.0), high / 255)):
        sums[2 + index] += value
        sums[5 + index] += value * value


@inner
def _is_cytoplasm(red: float, green: float, blue: float, own: Array, far: Array) -> bool:
    """Whether these densities are those of the cell's rim, in hue and more so than the film's."""
    along = red * own[0] + green * own[1] + blue * own[2]
    squares, own_squares = red**2 + green**2 + blue**2, own[0] ** 2 + own[1] ** 2 + own[2] ** 2
    to_own = squares - 2 * along + own_squares
    to_far = (red - far[0]) ** 2 + (green - far[1]) ** 2 + (blue - far[2]) ** 2
    return bool(to_own < to_far and along > 0.93 * np.sqrt(squares * own_squares))


@kernel("f8[:, :, ::1](u1[:, :, ::1], f8[:, ::1], i4[:, ::1], i4[:, ::1], f8[:, ::1], f8[:, ::1])")
def colour_sums(
    pixels: Array, density: Array, labels: Array, owners: Array, rims: Array, films: Array
) -> Array:
    """(nucleus, nucleus or cytoplasm, 8): area, pixels summed, sums of H, S, V and their squares.

    `density` is (channel, level). A nucleus whose row of `rims` is NaN has no cytoplasm.
    """
    sums = np.zeros((len(rims), 2, 8))
    height, width = labels.shape
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            nucleus = (label if label else owners[row, column]) - 1
            if nucleus < 0:
                continue
            red, green, blue = (
                pixels[row, column, 0],
                pixels[row, column, 1],
                pixels[row, column, 2],
            )
            if not label and not _is_cytoplasm(
                density[0, red], density[1, green], density[2, blue], rims[nucleus], films[nucleus]
            ):
                continue
            side = 0 if label else 1
            sums[nucleus, side, 0] += 1
            if (
                labels[max(row - _HALO_PX, 0), column] == label
                and labels[min(row + _HALO_PX, height - 1), column] == label
                and labels[row, max(column - _HALO_PX, 0)] == label
                and labels[row, min(column + _HALO_PX, width - 1)] == label
            ):
                _add_colour(
                    sums[nucleus, side], np.float64(red), np.float64(green), np.float64(blue)
                )
    return sums
