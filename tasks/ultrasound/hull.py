"""Convex hulls of a few hundred points, for which SciPy's spends its time on a temporary file."""

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.radiomics.kernels.compiling import kernel


def convex_hull(points: Floats) -> Floats:
    """The corners of (points, yx), in order."""
    ordered = points[np.lexsort(points.T[::-1])]
    return np.concatenate([right_side(ordered)[:-1], right_side(ordered[::-1])[:-1]])


@kernel("f8[:, ::1](f8[:, :])")
def right_side(points: Floats) -> Floats:
    """The hull's corners on the side of larger x, for (points, yx) sorted by y."""
    chain, count = np.empty((len(points), 2)), 0
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        while count > 1:
            y0, x0 = chain[count - 2, 0], chain[count - 2, 1]
            if (chain[count - 1, 1] - x0) * (y - y0) > (x - x0) * (chain[count - 1, 0] - y0):
                break
            count -= 1
        chain[count, 0], chain[count, 1] = y, x
        count += 1
    return chain[:count]


@kernel("f8(f8[:, ::1])")
def smallest_rectangle(hull: Floats) -> float:
    """Its area. One of its sides lies along an edge of the hull."""
    smallest = np.inf
    for edge in range(len(hull)):
        y0, x0 = hull[edge, 0], hull[edge, 1]
        dy, dx = hull[edge - 1, 0] - y0, hull[edge - 1, 1] - x0
        first = last = across = 0.0
        for corner in range(len(hull)):
            y, x = hull[corner, 0] - y0, hull[corner, 1] - x0
            along = y * dy + x * dx
            first, last = min(first, along), max(last, along)
            across = max(across, abs(y * dx - x * dy))
        smallest = min(smallest, (last - first) * across / (dy**2 + dx**2))
    return smallest
