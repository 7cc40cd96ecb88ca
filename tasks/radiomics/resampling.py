"""A region and its surroundings on a grid of another spacing, laid out as PyRadiomics does."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.images.alignment import Mask
from thyroflow.tasks.images.volume import Box, Floats, Volume
from thyroflow.tasks.radiomics.kernels.spline import interpolate

_PADDING = 5
"""New voxels kept around the region. The filters see nothing beyond them."""
_SPLINE_REACH = 24
"""A voxel's weight falls to 0.27 of itself with each step, and to rounding error after these."""
_NUDGE = 1e-9
"""Puts a position that lies midway between two voxels with the later one, whatever its rounding."""


@dataclass(frozen=True)
class Axis:
    """One axis of the new grid, whose first edge is the image's."""

    size: int
    """Of the image."""
    ratio: float
    """The old spacing over the new."""
    first: int
    last: int
    """The new voxels that are kept."""

    @property
    def count(self) -> int:
        return self.last - self.first + 1

    @property
    def places(self) -> Floats:
        """The new voxels' centres, as indices of the image."""
        return (np.arange(self.first, self.last + 1) + 0.5) / self.ratio - 0.5

    @property
    def source(self) -> slice:
        """The image's voxels that have a say in them."""
        if self.ratio == 1:
            return slice(self.first, self.last + 1)
        low, high = self.first / self.ratio, (self.last + 1) / self.ratio
        return slice(
            max(0, math.floor(low) - _SPLINE_REACH), min(self.size, math.ceil(high) + _SPLINE_REACH)
        )


@dataclass(frozen=True)
class ResamplingGrid:
    axes: tuple[Axis, ...]
    spacing_mm: tuple[float, ...]

    @classmethod
    def around(cls, mask: Mask, image: Volume, wanted_mm: tuple[float, ...]) -> Self:
        """`wanted_mm` is (z, y, x). 0 keeps an axis, as does a region that is one voxel thick."""
        spacing = tuple(
            new if new and thickness > 1 and not math.isclose(new, old, rel_tol=1e-6) else old
            for new, old, thickness in zip(
                wanted_mm, image.spacing_mm, mask.inside.shape, strict=True
            )
        )
        axes = []
        for part, size, old, new in zip(
            mask.box, image.shape, image.spacing_mm, spacing, strict=True
        ):
            ratio = old / new
            if spacing == image.spacing_mm:
                first, last = part.start - _PADDING, part.stop - 1 + _PADDING
            else:
                first = math.floor((part.start - 0.5) * ratio - _PADDING)
                last = math.ceil((part.stop - 0.5) * ratio + _PADDING)
            axes.append(Axis(size, ratio, max(first, 0), min(last, math.ceil(size * ratio) - 1)))
        return cls(tuple(axes), spacing)

    @property
    def source(self) -> Box:
        return tuple(axis.source for axis in self.axes)

    def mask(self, mask: Mask) -> NDArray[np.bool_]:
        """By nearest neighbour."""
        inside = np.zeros([size + 2 for size in mask.inside.shape], np.bool_)
        inside[1:-1, 1:-1, 1:-1] = mask.inside
        for number, (axis, part) in enumerate(zip(self.axes, mask.box, strict=True)):
            nearest = np.floor(axis.places + (0.5 + _NUDGE)).astype(np.intp)
            inside = inside.take(nearest - (part.start - 1), number, mode="clip")
        return inside

    def image(self, source: Floats) -> Floats:
        """By cubic B-spline from the voxels of the box `source`, which are overwritten."""
        block = source
        for axis in self.axes:
            if axis.ratio != 1:
                rows = np.ascontiguousarray(block).reshape(len(block), -1)
                block = np.empty((axis.count, *block.shape[1:]))
                places = axis.places
                interpolate(rows, places - axis.source.start, block.reshape(axis.count, -1))
                # The last new voxel may lie beyond the image, where PyRadiomics puts 0.
                if places[-1] + _NUDGE >= axis.size - 0.5:
                    block[-1] = 0
            block = block.transpose(1, 2, 0)
        return block
