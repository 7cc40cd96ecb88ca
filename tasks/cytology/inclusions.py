"""Pseudoinclusions: pockets of cytoplasm within a nucleus."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.cytology.outlines import Floats, Outlines
from thyroflow.tasks.cytology.smear_image import SmearImage, between

_MIN_SHARE = 0.1
_MIN_PALENESS = 0.7
"""On a scale from the nucleus's own light, 0, to that of its cytoplasm, 1."""
_MIN_SLOPE = 0.17
"""On that scale per pixel; a perfect step measures about 0.3."""


def inclusion_areas(smear: SmearImage, nuclei: Outlines, labels: NDArray[np.int32]) -> Floats:
    """In pixels, per nucleus."""
    within = np.hstack([nuclei.points - share * nuclei.spokes for share in (0.8, 0.6, 0.4, 0.25)])
    inside = between(smear.light, within)
    chromatin = np.quantile(inside, 0.25, axis=1)
    outside = between(smear.light, nuclei.points + 3 * nuclei.normals)
    span = (np.quantile(outside, 0.6, axis=1) - chromatin).clip(0.02)
    areas = np.zeros(len(nuclei))
    places = ndimage.find_objects(labels, len(nuclei))
    for index in np.flatnonzero(inside.max(axis=1) > chromatin + _MIN_PALENESS * span):
        if (place := places[index]) is not None:
            paleness = (smear.light[place] - chromatin[index]) / span[index]
            areas[index] = _enclosed_area(paleness, labels[place] == index + 1)
    return areas


def _enclosed_area(paleness: Floats, nucleus: NDArray[np.bool_]) -> float:
    core = ndimage.binary_erosion(nucleus)
    patches, count = ndimage.label((paleness > 0.5) & nucleus)
    area = 0
    for patch in (patches == label for label in range(1, count + 1)):
        if patch.sum() < _MIN_SHARE * nucleus.sum() or not core[patch].all():
            continue
        border = ndimage.binary_dilation(patch) & ~ndimage.binary_erosion(patch)
        sharp = np.hypot(*np.gradient(paleness))[border].mean() >= _MIN_SLOPE
        if sharp and np.quantile(paleness[patch], 0.75) >= _MIN_PALENESS:
            area += int(patch.sum())
    return area
