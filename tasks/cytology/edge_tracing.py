"""Compiled loops that follow a nucleus's edge along rays from its centre.

Positions are (x, y) in pixels, with a pixel's centre at whole numbers. Ray `a` of `n` points
`a / n` of a turn from x towards y.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel

Array = NDArray[Any]

_RAYS = 32
_COS, _SIN = (wave(np.arange(_RAYS) * 2 * np.pi / _RAYS) for wave in (np.cos, np.sin))
# Radii to try, as multiples of the expected radius: from a third of it to a little over twice.
_LOG_RADII = 0.075 * (np.arange(28) - 15.5 + 1)
_RADII = np.exp(_LOG_RADII)
_HALF = 5
"""The index of half the expected radius."""
_JUMP = 3
"""The most steps outwards or inwards from one ray to the next."""


@inner
def _at(image: Array, x: float, y: float) -> float:
    x = min(max(x, 0.0), image.shape[1] - 1.001)
    y = min(max(y, 0.0), image.shape[0] - 1.001)
    row, column = np.uint32(y), np.uint32(x)
    down, across = y - row, x - column
    upper = image[row, column] + across * (image[row, column + 1] - image[row, column])
    lower = image[row + 1, column] + across * (image[row + 1, column + 1] - image[row + 1, column])
    return float(upper + down * (lower - upper))


@kernel("f8[::1](f4[:, ::1], f8[::1], f8[::1])")
def sample(image: Array, x: Array, y: Array) -> Array:
    """Bilinear values; beyond the edge, the nearest."""
    values = np.empty(len(x))
    for point in range(len(x)):
        values[point] = _at(image, x[point], y[point])
    return values


@inner
def _best_path(gain: Array, bend: float) -> Array:
    """One step per ray, with the most gain less `bend` times each squared jump.

    Going round one and a half times and keeping the middle lap closes the loop.
    """
    rays, steps = gain.shape
    laps = rays + rays // 2
    cost = np.empty(_JUMP + 1, np.float32)
    for jump in range(_JUMP + 1):
        cost[jump] = bend * jump**2
    total = np.full((laps + 1, steps + 2 * _JUMP), -1e9, np.float32)
    total[0] = 0
    for lap in range(laps):
        before, after, here = total[lap], total[lap + 1], gain[lap % rays]
        for step in range(steps):
            one = max(before[step + 2], before[step + 4]) - cost[1]
            two = max(before[step + 1], before[step + 5]) - cost[2]
            three = max(before[step], before[step + 6]) - cost[3]
            after[step + _JUMP] = here[step] + max(max(before[step + 3], one), max(two, three))
    path = np.empty(rays, np.int64)
    at, most = 0, np.float32(-1e9)
    for step in range(steps + 2 * _JUMP):
        if total[laps, step] > most:
            at, most = step, total[laps, step]
    for lap in range(laps - 1, rays // 4 - 1, -1):
        path[lap % rays] = at - _JUMP
        origin, most = at, np.float32(-1e9)
        for jump in range(-_JUMP, _JUMP + 1):
            value = total[lap, origin + jump] - cost[abs(jump)]
            if value > most:
                at, most = origin + jump, value
    return path


@inner
def _edge_gain(darkness: Array, x: float, y: float, radius: float) -> Array:
    """(ray, step): how fast darkness falls outwards, against the typical edge around here."""
    profile = np.empty((_RAYS, len(_RADII)), np.float32)
    core = 0.0
    for ray in range(_RAYS):
        dx, dy = radius * _COS[ray], radius * _SIN[ray]
        for step in range(len(_RADII)):
            profile[ray, step] = _at(darkness, x + dx * _RADII[step], y + dy * _RADII[step])
        core += (profile[ray, _HALF - 2] + profile[ray, _HALF + 1]) / (2 * _RAYS)
    gain = np.empty((_RAYS, len(_RADII) - 2), np.float32)
    typical = 1e-4
    for ray in range(_RAYS):
        steepest = 0.0
        for step in range(gain.shape[1]):
            run = radius * (_RADII[step + 2] - _RADII[step])
            gain[ray, step] = (profile[ray, step] - profile[ray, step + 2]) / run
            steepest = max(steepest, gain[ray, step])
        typical += steepest / _RAYS
    for ray in range(_RAYS):
        palest = core
        for step in range(gain.shape[1]):
            # An edge beyond a pale stretch belongs to the cell or to a neighbour.
            if step >= _HALF:
                palest = min(palest, profile[ray, step - 1])
            gain[ray, step] = (gain[ray, step] - 0.015 * (core - palest)) / typical
    return gain


@inner
def _follow(gain: Array, radius: float, stiff: int, radii: Array) -> None:
    """A supple outline follows any edge; a stiff one runs on where two nuclei touch."""
    pulled = np.empty_like(gain)
    for ray in range(_RAYS):
        for step in range(gain.shape[1]):
            pulled[ray, step] = gain[ray, step] - (0.6 if stiff else 0.03) * abs(
                _LOG_RADII[step + 1]
            )
    path = _best_path(pulled, 0.15 if stiff else 0.025)
    for ray in range(_RAYS):
        sides = _RADII[path[ray - 1] + 1] + _RADII[path[(ray + 1) % _RAYS] + 1]
        radii[ray] = radius * (sides + 2 * _RADII[path[ray] + 1]) / 4


@kernel("Tuple((f8[:, ::1], f8[:, ::1]))(f4[:, ::1], f8[:, ::1])")
def trace(darkness: Array, seeds: Array) -> tuple[Array, Array]:
    """Centres and radii of a supple and a stiff outline for each seed (x, y, radius)."""
    centres, radii = np.empty((2 * len(seeds), 2)), np.empty((2 * len(seeds), _RAYS))
    for seed in range(len(seeds)):
        first = _edge_gain(darkness, seeds[seed, 0], seeds[seed, 1], seeds[seed, 2])
        for stiff in range(2):
            found = radii[2 * seed + stiff]
            _follow(first, seeds[seed, 2], stiff, found)
            squares = dx = dy = 0.0
            for ray in range(_RAYS):
                squares += found[ray] ** 2
                dx += found[ray] ** 3 * _COS[ray]
                dy += found[ray] ** 3 * _SIN[ray]
            # Once more, from the centroid and with the size that the first pass found.
            x, y = seeds[seed, 0] + dx / squares / 1.5, seeds[seed, 1] + dy / squares / 1.5
            radius = np.sqrt(squares / _RAYS)
            _follow(_edge_gain(darkness, x, y, radius), radius, stiff, found)
            centres[2 * seed + stiff, 0], centres[2 * seed + stiff, 1] = x, y
    return centres, radii


@kernel("i8[:, ::1](f4[:, :, ::1], f8)")
def best_paths(gains: Array, bend: float) -> Array:
    """(outline, ray): the best closed path through each outline's (ray, step) gains."""
    paths = np.empty(gains.shape[:2], np.int64)
    for outline in range(len(gains)):
        path = _best_path(gains[outline], bend)
        for ray in range(len(path)):
            paths[outline, ray] = path[ray]
    return paths


@inner
def _fill(xs: Array, ys: Array, height: int, width: int, inside: Array) -> int:
    """Put the flat indices of a polygon's pixels into `inside`, and return their number."""
    crossings, count = np.empty(len(xs)), 0
    top, bottom = ys[0], ys[0]
    for y in ys:
        top, bottom = min(top, y), max(bottom, y)
    for row in range(max(0, int(top)), min(height, int(bottom) + 1)):
        found = 0
        for end in range(len(xs)):
            if (ys[end - 1] <= row) != (ys[end] <= row):
                x = xs[end] + (row - ys[end]) * (xs[end - 1] - xs[end]) / (ys[end - 1] - ys[end])
                at = found
                while at and crossings[at - 1] > x:
                    crossings[at] = crossings[at - 1]
                    at -= 1
                crossings[at] = x
                found += 1
        for pair in range(0, found, 2):
            first, last = int(np.ceil(crossings[pair])), int(np.ceil(crossings[pair + 1]))
            for column in range(max(0, first), min(width, last)):
                inside[count] = row * width + column
                count += 1
    return count


@kernel("i4[::1](f8[:, ::1], f8[:, ::1], i8, i8, f8)")
def paint(centres: Array, radii: Array, height: int, width: int, overlap: float) -> Array:
    """Labels from 1, row after row, first come first served.

    An outline is left out if more than `overlap` of it, or of an earlier one, is shared.
    """
    labels, inside = np.zeros(height * width, np.int32), np.empty(height * width, np.int32)
    areas, shared = np.zeros(len(radii) + 1), np.zeros(len(radii) + 1)
    rays = radii.shape[1]
    cos, sin, xs, ys = np.empty(rays), np.empty(rays), np.empty(rays), np.empty(rays)
    for ray in range(rays):
        cos[ray], sin[ray] = np.cos(2 * np.pi * ray / rays), np.sin(2 * np.pi * ray / rays)
    for outline in range(len(radii)):
        x, y = centres[outline, 0], centres[outline, 1]
        middle = min(max(int(y), 0), height - 1) * width + min(max(int(x), 0), width - 1)
        if overlap < 1 and labels[middle]:
            continue
        for ray in range(rays):
            xs[ray], ys[ray] = (
                x + radii[outline, ray] * cos[ray],
                y + radii[outline, ray] * sin[ray],
            )
        pixels = inside[: _fill(xs, ys, height, width, inside)]
        for pixel in pixels:
            shared[labels[pixel]] += 1
        fits = len(pixels) - shared[0] <= overlap * len(pixels)
        for pixel in pixels:
            other = labels[pixel]
            fits = fits and (other == 0 or shared[other] <= overlap * areas[other])
            shared[other] = 0
        if fits:
            areas[outline + 1] = len(pixels)
            for pixel in pixels:
                if labels[pixel] == 0:
                    labels[pixel] = outline + 1
    return labels
