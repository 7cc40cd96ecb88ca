"""Pseudoinclusions: pockets of cytoplasm within a nucleus."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.cytology.outlines import Floats, Outlines, Points, xy
from thyroflow.tasks.cytology.smear_image import SmearImage, nearest, to_coarse

_MIN_SHARE = 0.1
_MIN_PALENESS = 0.7
"""On a scale from the nucleus's own light, 0, to that of its cytoplasm, 1."""
_MIN_SLOPE = 0.17
"""On that scale per pixel; a perfect step measures about 0.3."""
_MIN_SPAN = 0.06
"""In light. In a nucleus that is hardly darker than its cytoplasm, a pale patch is clearing."""


def find_inclusions(
    smear: SmearImage, nuclei: Outlines, labels: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Which pixels lie in one."""

    def light(points: Points) -> Floats:
        return smear.light(nearest(smear.coarse, to_coarse(points))).astype(float)

    shares = (0.8, 0.6, 0.4, 0.25)
    inside = light(np.hstack([nuclei.points - share * nuclei.spokes for share in shares]))
    # Near the edge, since the middle may be an inclusion. The median passes over membranes.
    chromatin = np.median(inside[:, -nuclei.points.shape[1] :], axis=1)
    span = np.quantile(light(nuclei.points + 3 * nuclei.normals), 0.6, axis=1) - chromatin
    likely = (span > _MIN_SPAN) & (inside.max(axis=1) > chromatin + _MIN_PALENESS * span)
    found = np.zeros(labels.shape, bool)
    for index in np.flatnonzero(likely):
        corners = xy(nuclei.points[index])[:, ::-1]
        low, high = corners.min(axis=0).astype(int) - 3, corners.max(axis=0).astype(int) + 5
        place = tuple(map(slice, low.clip(0), high.clip(0)))
        if (nucleus := labels[place] == index + 1).any():
            smooth = ndimage.gaussian_filter(smear.light(smear.pixels[place]), 1, truncate=3)
            found[place] |= _enclosed((smooth - chromatin[index]) / span[index], nucleus)
    return found


def _enclosed(paleness: Floats, nucleus: NDArray[np.bool_]) -> NDArray[np.bool_]:
    patches, _ = ndimage.label((paleness > 0.5) & nucleus)
    large = np.bincount(patches.ravel())[1:] >= _MIN_SHARE * nucleus.sum()
    found = np.zeros_like(nucleus)
    for patch in (patches == label for label in np.flatnonzero(large) + 1):
        grown = ndimage.binary_dilation(patch)
        if not nucleus[grown].all():
            continue
        border = grown & ~ndimage.binary_erosion(patch)
        sharp = np.hypot(*np.gradient(paleness))[border].mean() >= _MIN_SLOPE
        if sharp and np.quantile(paleness[patch], 0.75) >= _MIN_PALENESS:
            found |= patch
    return found
