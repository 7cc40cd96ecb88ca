"""Compiled loops over the pixels in and around each nucleus. Positions are (x, y) in pixels."""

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


@inner
def _is_in(zones: Array, label: int, row: int, column: int) -> bool:
    held = 0 <= row < zones.shape[0] and 0 <= column < zones.shape[1]
    return bool(held and zones[row, column] == label)


@inner
def _follow(zones: Array, log_odds: Array, row: int, column: int, ring: Array) -> int:
    """Put the outer edge of the zone whose first pixel this is into `ring`; return its length.

    Each point lies between a pixel of the zone and its neighbour (`down`, `across`) outside.
    """
    label, start, down, across, count = zones[row, column], (row, column), -1, 0, 0
    while count == 0 or (row, column) != start or down != -1:
        inside, outside = 1 / (1 + np.exp(-abs(log_odds[row, column]))), 0.0
        if 0 <= row + down < zones.shape[0] and 0 <= column + across < zones.shape[1]:
            outside = 1 / (1 + np.exp(abs(log_odds[row + down, column + across])))
        share = (inside - 0.5) / max(inside - outside, 1e-9)
        ring[count, 0], ring[count, 1] = column + share * across, row + share * down
        count += 1
        if not _is_in(zones, label, row + across, column - down):
            down, across = across, -down
        elif _is_in(zones, label, row + across + down, column - down + across):
            row, column, down, across = row + across + down, column - down + across, -across, down
        else:
            row, column = row + across, column - down
    ring[count, 0], ring[count, 1] = ring[0, 0], ring[0, 1]
    return count + 1


@kernel("Tuple((f8[:, ::1], i8[:, ::1]))(i4[:, ::1], f4[:, :], i8)")
def trace(zones: Array, log_odds: Array, count: int) -> tuple[Array, Array]:
    """The points of each zone's closed edge, at odds of one, and where its points start and end."""
    points = np.empty((4 * np.count_nonzero(zones) + count, 2))
    spans, used = np.zeros((count, 2), np.int64), 0
    for row in range(zones.shape[0]):
        for column in range(zones.shape[1]):
            zone = zones[row, column] - 1
            if zone >= 0 and spans[zone, 1] == 0:
                spans[zone, 0] = used
                used += _follow(zones, log_odds, row, column, points[used:])
                spans[zone, 1] = used
    return points, spans


@kernel("i4[:, ::1](f8[:, :, ::1], i8, i8)")
def paint(polygons: Array, height: int, width: int) -> Array:
    """Labels from 1, first come first served. `polygons` is (polygon, vertex, x and y)."""
    labels, crossings = np.zeros((height, width), np.int32), np.empty(polygons.shape[1])
    for polygon in range(len(polygons)):
        xs, ys = polygons[polygon, :, 0], polygons[polygon, :, 1]
        top, bottom = ys[0], ys[0]
        for y in ys:
            top, bottom = min(top, y), max(bottom, y)
        for row in range(max(0, int(top)), min(height, int(bottom) + 1)):
            found = 0
            for end in range(len(xs)):
                if (ys[end - 1] <= row) != (ys[end] <= row):
                    slope = (xs[end - 1] - xs[end]) / (ys[end - 1] - ys[end])
                    x, at = xs[end] + (row - ys[end]) * slope, found
                    while at and crossings[at - 1] > x:
                        crossings[at] = crossings[at - 1]
                        at -= 1
                    crossings[at] = x
                    found += 1
            for pair in range(0, found, 2):
                first, last = int(np.ceil(crossings[pair])), int(np.ceil(crossings[pair + 1]))
                for column in range(max(0, first), min(width, last)):
                    if labels[row, column] == 0:
                        labels[row, column] = polygon + 1
    return labels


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
    `owners` is cleared wherever a pixel outside the nuclei is no cytoplasm.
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
                owners[row, column] = 0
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
