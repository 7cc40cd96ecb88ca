"""The marching-cubes surface of a mask, as much of it as the shape features need."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

BITS = 21
"""A point is three coordinates of this many bits, in half voxels, packed into one integer."""
_LOW = 2**BITS - 1


@kernel("i8(u1[:, :, ::1], f8[:, ::1], i8[::1])")
def march(padded: NDArray[np.uint8], cubes: Floats, vertices: Ints) -> int:
    """Count each of the 256 kinds of cube into `cubes[0]`, and add up its z, y and x below.

    Corner (z, y, x) of a cube is bit 4x + 2z + y of its kind. Lists the vertices, which lie
    midway between a voxel inside and one outside, and returns their number.
    """
    found = 0
    for z in range(padded.shape[0] - 1):
        for y in range(padded.shape[1] - 1):
            a, b, c, d = padded[z, y], padded[z, y + 1], padded[z + 1, y], padded[z + 1, y + 1]
            kind = 0
            for x in range(1, padded.shape[2]):
                kind = kind >> 4 | a[x] << 4 | b[x] << 5 | c[x] << 6 | d[x] << 7
                if kind != 0 and kind != 255:
                    cubes[0, kind] += 1
                    cubes[1, kind] += z
                    cubes[2, kind] += y
                    cubes[3, kind] += x - 1
                    corner = 2 * (z << 2 * BITS | y << BITS | x - 1)
                    for bit, axis in ((4, 0), (1, 1), (2, 2)):
                        vertices[found] = corner + (1 << axis * BITS)
                        found += (kind ^ kind >> bit) & 1
    return found


@kernel("f8(i8[::1], f8, f8, i8[::1], u1[::1])")
def widest_in_planes(
    points: Ints, middle_mm: float, last_mm: float, hull: Ints, on_hull: NDArray[np.uint8]
) -> float:
    """The largest squared distance between sorted points that share their first coordinate.

    Only corners of a plane's convex hull can be farthest apart. They are marked in `on_hull`.
    """
    widest = 0.0
    start = 0
    while start < len(points):
        end = start
        while end < len(points) and points[end] >> 2 * BITS == points[start] >> 2 * BITS:
            end += 1
        # Andrew's monotone chain: there along one side, and back along the other.
        corners = floor = 0
        for visit in range(start, 2 * end - start - 1):
            index = visit if visit < end else 2 * end - 2 - visit
            if visit == end:
                floor = corners - 1
            u, v = points[index] >> BITS & _LOW, points[index] & _LOW
            while corners >= floor + 2:
                p, q = points[hull[corners - 2]], points[hull[corners - 1]]
                turn = ((p >> BITS & _LOW) - u) * ((q & _LOW) - v)
                if turn > ((p & _LOW) - v) * ((q >> BITS & _LOW) - u):
                    break
                corners -= 1
            hull[corners] = index
            corners += 1
        for i in range(corners):
            on_hull[hull[i]] = 1
            for j in range(i):
                p, q = points[hull[i]], points[hull[j]]
                across = ((p >> BITS & _LOW) - (q >> BITS & _LOW)) * middle_mm
                along = ((p & _LOW) - (q & _LOW)) * last_mm
                square = across * across + along * along
                widest = square if square > widest else widest
        start = end
    return widest


@kernel("f8(f8[:, ::1])")
def widest(points: Floats) -> float:
    """The largest squared distance between (3, points)."""
    best = 0.0
    for i in range(points.shape[1]):
        for j in range(i):
            z, y, x = (
                points[0, i] - points[0, j],
                points[1, i] - points[1, j],
                points[2, i] - points[2, j],
            )
            square = z * z + y * y + x * x
            best = square if square > best else best
    return best
