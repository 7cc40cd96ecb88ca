"""From outlines in patient space to the voxels whose centres they enclose."""

import numpy as np
from skimage.draw import polygon2mask

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import Mask, check_box, check_inside
from thyroflow.tasks.images.volume import Floats, Volume

_OTHER_SERIES = "Give the series that it was drawn on."
_NUDGE = np.array([1e-10, 5e-7])
"""Of the centres that lie on an outline only half then count, so that its area is kept."""


def fill_contours(contours: list[Floats], image: Volume) -> Mask:
    """Each contour is (points, 3) and lies in a slice. One inside another is a hole."""
    outlines = [_snapped(image.index_of(points)) for points in contours]
    every = np.vstack(outlines)
    check_inside(every, image, slack=0.5)
    off_slice = np.max([np.abs(one - np.rint(one[0])).max(axis=0) for one in outlines], axis=0)
    across = int(off_slice.argmin())
    heights = np.unique([one[0, across].round(1) for one in outlines])
    slices = np.unique(np.rint(heights))
    if off_slice[across] > 0.25 or len(heights) > len(slices):
        raise CaseError(f"has contours that do not lie in the image's slices. {_OTHER_SERIES}")
    if len(slices) > 1 and np.diff(slices).min() > 1:
        raise CaseError(f"skips slices between all its contours. {_OTHER_SERIES}")

    low = np.maximum(np.floor(every.min(axis=0)), 0).astype(int)
    high = np.minimum(np.ceil(every.max(axis=0)) + 1, image.shape).astype(int)
    check_box(int(np.prod(high - low)))
    inside = np.zeros(high - low, np.bool_)
    planes = np.moveaxis(inside, across, 0)
    for outline in outlines:
        local = outline - low
        plane = planes[round(local[0, across])]
        plane ^= polygon2mask(plane.shape, np.delete(local, across, axis=1) - _NUDGE)
    return Mask.at(low.tolist(), inside)


def _snapped(indices: Floats) -> Floats:
    """A point on a voxel's centre is put exactly there, however the files have rounded."""
    centres = np.rint(indices)
    return np.where(np.abs(indices - centres) < 1e-4, centres, indices)
