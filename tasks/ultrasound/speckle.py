"""Speckle at four scales: how strong, how spotty, and which way it runs.

Apart from `strength` these do not change with gain or dynamic range. Benign nodules are grained
along the skin, in layers; cancers cast upright shadows and hold bright spots.
"""

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.radiomics.kernels.compiling import kernel
from thyroflow.tasks.ultrasound.canvas import Plane
from thyroflow.tasks.ultrasound.local_statistics import lattice
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.values import Values, named, prefixed

_MEASURES = (
    "strength",
    "skewness",
    "kurtosis",
    "coupling",
    "layering",
    "ridge_layering",
    "obliquity",
    "descent",
)
_PATTERNS = (*(f"{count}_brighter" for count in range(9)), "mixed")
_PATTERN_RADII = (2, 3, 6)
_FLOOR = 1e-2
"""Squared grey levels, so that an even region has no texture instead of an undefined one."""


def speckle(roi: Roi) -> Values:
    core = _zone(roi, roi.ring(-1, -0.3))
    edge = _zone(roi, roi.ring(-0.3, 0.1))
    surround = _zone(roi, roi.surround)
    relative = {
        f"{name}_less_surround": core[name] - surround[name]
        for name in core
        if name.endswith(("strength", "skewness", "kurtosis", "layering"))
    }
    return (
        prefixed("echo", core | relative)
        | prefixed("boundary_edge", edge)
        | prefixed("boundary_surround", surround)
    )


def _zone(roi: Roi, region: Bools) -> Values:
    points, planes = lattice(region, 2500), roi.blurred
    values: Values = {}
    for level in range(1, 5):
        found = _measure(
            planes[level - 1], planes[level], planes[3], points, 2 ** max(level - 2, 0)
        )
        values |= named((f"grain{level}_{name}" for name in _MEASURES), found)
    for plane, radius in zip(planes, _PATTERN_RADII, strict=False):
        shares = _patterns(plane, points, radius)
        values |= named((f"pattern{radius}_{name}" for name in _PATTERNS), np.sqrt(shares))
    return values


@kernel("f8[::1](f4[:, ::1], f4[:, ::1], f4[:, ::1], i8[:, :], i8)")
def _measure(fine: Plane, coarse: Plane, background: Plane, points: Ints, step: int) -> Floats:
    """`_MEASURES` of the detail `fine − coarse`, and of the slopes of `fine` over ±`step`."""
    n = d1 = d2 = d3 = d4 = b1 = b2 = db = yy = xx = xy = yyy = ridge_y = ridge_x = 0.0
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        if not (step <= y < fine.shape[0] - step and step <= x < fine.shape[1] - step):
            continue
        here, b = np.float64(fine[y, x]), np.float64(background[y, x])
        up, down = fine[y - step, x] - here, fine[y + step, x] - here
        left, right = fine[y, x - step] - here, fine[y, x + step] - here
        d, dy, dx = here - coarse[y, x], down - up, right - left
        n, d1, d2, d3, d4 = n + 1, d1 + abs(d), d2 + d**2, d3 + d**3, d4 + d**4
        b1, b2, db = b1 + b, b2 + b**2, db + abs(d) * b
        yy, xx, xy, yyy = yy + dy**2, xx + dx**2, xy + dx * dy, yyy + dy**3
        ridge_y, ridge_x = ridge_y + (up + down) ** 2, ridge_x + (left + right) ** 2
    power, slope = d2 / n + _FLOOR, (yy + xx) / n + _FLOOR
    spreads = (power - (d1 / n) ** 2) * (b2 / n - (b1 / n) ** 2 + _FLOOR)
    return np.array(
        [
            np.log(power) / 2,
            np.arcsinh(d3 / n / power**1.5),
            np.log(d4 / n / power**2),
            (db / n - d1 * b1 / n**2) / np.sqrt(spreads),
            (yy - xx) / n / slope,
            np.log((ridge_y / n + _FLOOR) / (ridge_x / n + _FLOOR)),
            2 * abs(xy) / n / slope,
            np.arcsinh(yyy / n / slope**1.5),
        ]
    )


@kernel("f8[::1](f4[:, ::1], i8[:, :], i8)")
def _patterns(plane: Plane, points: Ints, r: int) -> Floats:
    """Uniform local binary patterns: the share of points with each number of brighter neighbours.

    Points whose brighter neighbours, of eight on a circle, form more than one arc come last.
    """
    counts = np.zeros(10)
    s = round(r / np.sqrt(2))
    circle = ((0, r), (s, s), (r, 0), (s, -s), (0, -r), (-s, -s), (-r, 0), (-s, s))
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        if r <= y < plane.shape[0] - r and r <= x < plane.shape[1] - r:
            brighter = changes = 0
            before = plane[y - s, x + s] > plane[y, x]
            for dy, dx in circle:
                now = plane[y + dy, x + dx] > plane[y, x]
                brighter, changes, before = brighter + now, changes + (now != before), now
            counts[brighter if changes <= 2 else 9] += 1
    shares: Floats = counts / counts.sum()
    return shares
