"""The voxels of a mask, laid out once for all the images that are measured under it."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.volume import bounding_box

Indices = NDArray[np.uint32]

MIN_VOXELS, MAX_VOXELS = 3, 2_000_000

# One of each pair of opposite directions, as (z, y, x): the one that runs forward in memory.
_DIRECTIONS = np.array([way for way in product((-1, 0, 1), repeat=3) if way > (0, 0, 0)])


def _bridges() -> NDArray[np.uint16]:
    """For each set of directions, as bits, the first one of each group of neighbours that touch.

    Earlier neighbours that touch are in one zone already, so a voxel need join only one of them.
    """
    sets = np.arange(2 ** len(_DIRECTIONS))
    bits = 1 << np.arange(len(_DIRECTIONS))
    touching = (np.abs(_DIRECTIONS[:, None] - _DIRECTIONS).max(axis=2) <= 1) @ bits
    grown = np.bitwise_or.reduce(np.where(sets[:, None] & bits, touching, 0), axis=1)
    bridges = np.zeros_like(sets)
    while sets.any():
        group = sets & -sets
        bridges |= group
        for _ in bits:
            group = grown[group] & sets
        sets &= ~group
    return bridges.astype(np.uint16)


BRIDGES = _bridges()


@dataclass(frozen=True)
class MaskedVoxels:
    """A *cell* is a place in the flattened bounding box, which has an empty border all round."""

    box: tuple[slice, ...]
    inside: NDArray[np.bool_]
    """The mask within `box`. Voxels are numbered in the order of `image[box][inside]`."""
    cells: Indices
    """By voxel."""
    cell_count: int
    strides: Indices
    """Cells between neighbours along each axis on which the region is over one voxel thick."""
    steps: Indices
    """Cells between neighbours in each direction: 13 in a volume, 4 in a plane."""
    paired: NDArray[np.intp]
    """The directions in which two voxels touch."""
    aligned: NDArray[np.intp]
    """The directions in which two voxels lie on one line, touching or not."""

    @classmethod
    def of(cls, mask: NDArray[np.bool_]) -> Self:
        """From a (y, x) or (z, y, x) mask. Errors are worded to follow the image's name."""
        box = bounding_box(mask)
        if box is None:
            raise CaseError("has no voxel under its mask.")
        inside = mask[box]
        if (count := np.count_nonzero(inside)) > MAX_VOXELS:
            raise CaseError(
                f"has {count:,} voxels under its mask and the limit is {MAX_VOXELS:,}. "
                "Check that the mask covers only the nodule."
            )
        solid = inside.squeeze()
        padded = np.zeros([size + 2 for size in solid.shape], np.bool_)
        padded[(slice(1, -1),) * solid.ndim] = solid
        flat = padded.ravel()
        cells = flat.nonzero()[0]
        strides = np.array(padded.strides, np.uint32)
        directions = _DIRECTIONS[: (3**solid.ndim - 1) // 2, 3 - solid.ndim :]
        steps = directions @ strides
        paired = [bool((flat[step:] & flat[:-step]).any()) for step in steps.tolist()]
        aligned = [
            touch or _share_a_line(solid, way)
            for touch, way in zip(paired, directions, strict=True)
        ]
        return cls(
            box,
            inside,
            cells.astype(np.uint32),
            flat.size,
            strides,
            steps.astype(np.uint32),
            np.flatnonzero(paired),
            np.flatnonzero(aligned),
        )

    def values(self, image: NDArray[Any]) -> NDArray[np.float64]:
        """The region's voxels in an image of the mask's shape."""
        return np.asarray(image[self.box][self.inside], np.float64)


def _share_a_line(solid: NDArray[np.bool_], way: NDArray[np.int64]) -> bool:
    places = np.argwhere(solid)
    # Slid along `way` to where its first moving coordinate is 0, a line is one point.
    feet = places - places[:, [np.argmax(way != 0)]] * way
    return len(set(map(tuple, feet.tolist()))) < len(places)
