"""The 14 shape features of a mask."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from skimage.measure import marching_cubes

from thyroflow.tasks.images.volume import Floats
from thyroflow.tasks.radiomics.kernels import surface

_FEW_POINTS = 500
_LOW = 2**surface.BITS - 1
_SHIFTS = np.array([[2 * surface.BITS], [surface.BITS], [0]])


@cache
def _triangles() -> tuple[NDArray[np.intp], Floats, Floats]:
    """Lorensen's triangles in a unit cube: the kind of cube, the area vector and the centre.

    A cube with corner 3 inside takes the triangles of its negative, facing the other way. That
    settles the ambiguous cubes as PyRadiomics' results show it to.
    """
    kinds = np.arange(256)
    negated = kinds & 8 > 0
    z, y, x = np.indices((2, 2, 2))
    # All kinds in a row along z. Every other cube lies between two of them, and is dropped.
    row = np.where(negated, 255 - kinds, kinds)[:, None, None, None] >> (4 * x + 2 * z + y) & 1
    vertices, faces, _, _ = marching_cubes(row.reshape(512, 2, 2), 0.5, method="lorensen")
    corners = vertices[faces].astype(np.float64)
    centres = corners.mean(axis=1)
    places, centres[:, 0] = np.divmod(centres[:, 0], 2)
    kind = places.astype(np.intp)
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
    areas[negated[kind]] *= -1
    kept = (centres[:, 0] > 0) & (centres[:, 0] < 1)
    return kind[kept], areas[kept], centres[kept]


def shape_features(inside: NDArray[np.bool_], spacing_mm: tuple[float, ...]) -> list[float]:
    """`names.SHAPE` of a (z, y, x) mask, in mm."""
    spacing = np.array(spacing_mm)
    voxel = math.prod(spacing_mm)
    places = np.array(inside.nonzero(), np.float64)
    count = places.shape[1]

    padded = np.zeros([size + 2 for size in inside.shape], np.uint8)
    padded[1:-1, 1:-1, 1:-1] = inside
    cubes, vertices = np.zeros((4, 256)), np.empty(6 * count + 1, np.int64)
    vertices = vertices[: surface.march(padded, cubes, vertices)]
    kind, areas, centres = _triangles()
    number, corner_sums = cubes[0, kind], cubes[1:, kind]
    area = float((number * np.sqrt((areas * areas) @ (voxel / spacing) ** 2)).sum())
    # Each triangle is the base of a tetrahedron with its tip at the padded box's first voxel.
    volume = abs(float(((corner_sums + number * centres.T) * areas.T).sum())) / 3 * voxel
    axial, coronal, sagittal, solid = _diameters(vertices, spacing / 2)

    centred = (places - places.sum(axis=1, keepdims=True) / count) * spacing[:, None]
    variances = np.linalg.eigvalsh(np.einsum("in,jn->ij", centred, centred) / count).tolist()
    least, minor, major = (
        4 * math.sqrt(variance) if variance > 1e-12 * variances[2] else 0.0
        for variance in variances
    )
    return [
        minor / major,
        least / major,
        least,
        major,
        coronal,
        sagittal,
        axial,
        solid,
        volume,
        minor,
        (36 * math.pi * volume * volume) ** (1 / 3) / area,
        area,
        area / volume,
        count * voxel,
    ]


def _diameters(vertices: NDArray[np.int64], half_mm: Floats) -> list[float]:
    """The largest distance between vertices of one z, of one y, of one x, and of all."""
    places = vertices >> _SHIFTS & _LOW
    points, ends = places.T * half_mm, np.array([_ends(vertices, places, a) for a in range(3)])
    diameters = []
    for axis, plane in enumerate(([1, 2], [0, 2], [0, 1])):
        corners = np.flatnonzero(ends[plane].all(axis=0))
        corners = corners[places[axis, corners].argsort()]
        flat, starts = points[corners][:, plane], np.diff(places[axis, corners]).nonzero()[0] + 1
        bounds = pairwise([0, *starts.tolist(), len(flat)])
        diameters.append(max(_diameter(flat[start:stop]) for start, stop in bounds))
    return [*diameters, _diameter(points[ends.all(axis=0)])]


def _ends(vertices: NDArray[np.int64], places: NDArray[np.int64], axis: int) -> NDArray[np.bool_]:
    """Which are first or last on their line along `axis`. No other can be farthest from any."""
    lines = vertices - (places[axis] << _SHIFTS[axis])
    # The vertices come in the order of the volume, so each line's are in order already.
    order = lines.argsort(kind="stable")
    changes = np.diff(lines[order], prepend=-1, append=-1) != 0
    ends = np.empty(len(vertices), np.bool_)
    ends[order] = changes[:-1] | changes[1:]
    return ends


def _diameter(points: Floats) -> float:
    """Only the hull's corners can be farthest apart, and among few points all pairs are quicker."""
    if len(points) > _FEW_POINTS:
        # QJ lets Qhull take points that all lie on one line.
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return math.sqrt(surface.widest(points))
