"""The marching-cubes surface of a mask, as much of it as the shape features need."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

BITS = 21
"""A point is three coordinates of this many bits, in half voxels, packed into one integer."""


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


@kernel("f8(f8[:, :])")
def widest(points: Floats) -> float:
    """The largest squared distance between (points, axes), without the memory that pdist needs."""
    best = 0.0
    for i in range(len(points)):
        for j in range(i):
            square = 0.0
            for axis in range(points.shape[1]):
                square += (points[i, axis] - points[j, axis]) ** 2
            best = max(best, square)
    return best
