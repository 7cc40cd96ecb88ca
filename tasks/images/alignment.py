"""Lays a mask on its image's grid, through patient space."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.volume import Box, Floats, Volume, bounding_box

MAX_BOX_VOXELS = 20_000_000
EMPTY = "is empty. Draw the nodule, or give the right file."

_ROUNDING = 0.25
"""A mask whose voxels are all this near the image's, in voxels, was drawn on the same grid."""
_CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True)
class Mask:
    """A region on an image's grid."""

    box: Box
    """The smallest box around it."""
    inside: NDArray[np.bool_]
    """Its voxels within `box`."""
    regridded: bool = False
    """Whether it was drawn on another grid."""

    @classmethod
    def at(cls, corner: list[int], inside: NDArray[np.bool_], regridded: bool = False) -> Self:
        """From an array whose first voxel lies at `corner` of the image."""
        tight = bounding_box(inside)
        if tight is None:
            raise CaseError("covers no voxel's centre. Check that it was drawn on this image.")
        box = tuple(
            slice(start + part.start, start + part.stop)
            for start, part in zip(corner, tight, strict=True)
        )
        return cls(box, inside[tight], regridded)

    def largest_slice(self) -> Self:
        """Its axial slice with the most voxels; of equals, the lowest."""
        z = int(self.inside.sum(axis=(1, 2)).argmax())
        corner = [self.box[0].start + z, self.box[1].start, self.box[2].start]
        return self.at(corner, self.inside[z : z + 1], self.regridded)

    def within(self, box: Box) -> NDArray[np.bool_]:
        """Its voxels in a box that holds all of it."""
        wider = np.zeros([part.stop - part.start for part in box], np.bool_)
        pairs = zip(self.box, box, strict=True)
        wider[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)] = self.inside
        return wider


def check_box(voxels: int) -> None:
    if voxels > MAX_BOX_VOXELS:
        raise CaseError(
            f"spans a box of {voxels:,} voxels and the limit is {MAX_BOX_VOXELS:,}. "
            "Check it for stray voxels far from the nodule."
        )


def check_inside(indices: Floats, image: Volume, slack: float = 0.0) -> None:
    low, high = indices.min(axis=0), indices.max(axis=0)
    beyond = np.maximum(-0.5 - low, high + 0.5 - image.shape)
    if not beyond.max() <= slack:
        raise CaseError(
            f"reaches {(beyond * image.spacing_mm).max():.1f} mm outside the image. "
            "Check that it was drawn on this image, and saved with its position."
        )


def align(inside: NDArray[np.bool_], origin: Floats, axes: Floats, image: Volume) -> Mask:
    """Lay on `image` a mask that is turned to LPS and has its own `origin` and `axes`."""
    tight = bounding_box(inside)
    if tight is None:
        raise CaseError(EMPTY)
    inside = inside[tight]
    check_box(inside.size)
    inverse = np.linalg.inv(image.axes)
    matrix = axes @ inverse
    start = (origin - image.origin) @ inverse + [part.start for part in tight] @ matrix
    corners = _CORNERS * np.subtract(inside.shape, 1)
    landed = start + corners @ matrix
    corner = np.rint(start)
    # Half a step tells a mask that is one thick slice from one that is one thin slice.
    astray = max(np.abs(landed - corner - corners).max(), np.abs(matrix - np.eye(3)).max() / 2)
    if astray <= _ROUNDING:
        check_inside(landed, image)
        ends = zip(corner.astype(int).tolist(), inside.shape, strict=True)
        return Mask(tuple(slice(first, first + size) for first, size in ends), inside)

    from scipy.ndimage import affine_transform

    check_inside(start + np.argwhere(inside) @ matrix, image)
    reach = start + (_CORNERS * inside.shape - 0.5) @ matrix
    low = np.maximum(np.floor(reach.min(axis=0)), 0).astype(int)
    high = np.minimum(np.ceil(reach.max(axis=0)) + 1, image.shape).astype(int)
    check_box(int(np.prod(high - low)))
    back = np.linalg.inv(matrix)
    # The nudge settles a voxel that lies midway alike for files that round differently.
    offset = (low - start) @ back + 1e-3
    nearest = affine_transform(
        inside.astype(np.uint8), back.T, offset, tuple(high - low), order=0, mode="grid-constant"
    )
    return Mask.at(low.tolist(), nearest.astype(np.bool_), regridded=True)
