"""From outlines in patient space to the voxels whose centres they enclose."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from skimage.draw import line, polygon2mask

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import Mask, check_box, check_inside
from thyroflow.tasks.images.volume import Floats, Volume

_OTHER_SERIES = "Give the series that it was drawn on."
_NUDGE = np.array([1e-10, 5e-7])
"""Of the centres that lie on an outline only half then count, so that its area is kept."""
_COPY_SHARE = 0.95
"""Two contours that share this much of their area are one that was stored twice."""


def fill_contours(
    contours: list[Floats], image: Volume, *, through_edge: bool = False, exclusive: bool = False
) -> Mask:
    """Each contour is (points, 3) and lies in a slice. One inside another is a hole.

    With `through_edge` they run through the centres of the region's own outermost voxels. With
    `exclusive`, any overlap of two is a hole.
    """
    outlines = [_snapped(image.index_of(points)) for points in contours]
    every = np.vstack(outlines)
    check_inside(every, image, slack=0.5)
    off_slice = np.max([np.abs(one - np.rint(one[0])).max(axis=0) for one in outlines], axis=0)
    across = int(off_slice.argmin())
    heights = np.unique([one[0, across].round(1) for one in outlines])
    slices = np.unique(np.rint(heights))
    if off_slice[across] > 0.25 or len(heights) > len(slices):
        raise CaseError(f"has contours that do not lie in the image's slices. {_OTHER_SERIES}")

    low = np.maximum(np.floor(every.min(axis=0)), 0).astype(int)
    high = np.minimum(np.ceil(every.max(axis=0)) + 1, image.shape).astype(int)
    check_box(int(np.prod(high - low)))
    inside = np.zeros(high - low, np.bool_)
    planes = np.moveaxis(inside, across, 0)
    drawn = (slices - low[across]).astype(int).clip(0, len(planes) - 1).tolist()
    for place, height in zip(drawn, slices, strict=True):
        own = [one - low for one in outlines if np.rint(one[0, across]) == height]
        flat = [np.delete(one, across, axis=1) for one in own]
        _fill(planes[place], flat, exclusive)
        if through_edge:
            _trace(planes[place], flat)
    # A gap may also lie between two nodules, but then neither continues the other.
    gaps = [(below, above) for below, above in pairwise(drawn) if above - below > 1]
    within = [pair for pair in gaps if (planes[pair[0]] & planes[pair[1]]).any()]
    if within or 0 < len(gaps) == len(drawn) - 1:
        below, above = (within or gaps)[0]
        raise CaseError(
            f"skips slices: it has no contour on the {above - below - 1} after slice "
            f"{low[across] + below + 1}. Draw or interpolate them, or give the series that it "
            "was drawn on."
        )
    return Mask.at(low.tolist(), inside)


def _fill(plane: NDArray[np.bool_], outlines: list[Floats], exclusive: bool) -> None:
    """From the largest to the smallest, so that each finds those around it already painted."""
    areas = [polygon2mask(plane.shape, outline - _NUDGE) for outline in outlines]
    painted: list[NDArray[np.bool_]] = []
    for area in sorted(areas, key=np.count_nonzero, reverse=True):
        shared = [np.count_nonzero(area & other) for other in painted]
        sizes = map(np.count_nonzero, painted)
        if any(part >= _COPY_SHARE * size > 0 for part, size in zip(shared, sizes, strict=True)):
            continue
        around = sum(part >= _COPY_SHARE * np.count_nonzero(area) for part in shared)
        plane[area] = ~plane[area] if exclusive else around % 2 == 0
        painted.append(area)


def _trace(plane: NDArray[np.bool_], outlines: list[Floats]) -> None:
    for outline in outlines:
        points = np.rint(outline).astype(int).clip(0, np.subtract(plane.shape, 1)).tolist()
        for start, end in pairwise([*points, points[0]]):
            plane[line(*start, *end)] = True


def _snapped(indices: Floats) -> Floats:
    """A point on a voxel's centre is put exactly there, however the files have rounded."""
    centres = np.rint(indices)
    return np.where(np.abs(indices - centres) < 1e-4, centres, indices)
