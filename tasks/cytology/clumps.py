"""Clumps too thick to resolve: wide dark areas that no clear nuclei account for."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.cytology.outlines import Outlines
from thyroflow.tasks.cytology.smear_image import SmearImage

CLUMP_STEP_PX = 4
_MIN_DARKNESS = 0.42
_WINDOW = 21
"""About 25 µm, in steps: wider than any nucleus."""


def find_clumps(smear: SmearImage, clear: Outlines) -> NDArray[np.bool_]:
    """(y, x), at every `CLUMP_STEP_PX`th pixel."""
    every = np.s_[::CLUMP_STEP_PX, ::CLUMP_STEP_PX]
    dense = smear.darkness[every] > _MIN_DARKNESS
    if dense.sum() < _WINDOW**2 / 2:
        return np.zeros_like(dense)
    explained = smear.paint(Outlines(clear.centres, clear.radii + 8))[every] > 0
    share = ndimage.uniform_filter(
        (dense & ~explained).astype(np.float32), _WINDOW, mode="constant"
    )
    near = ndimage.maximum_filter(share > 0.7, 2 * _WINDOW + 9)
    closed = ndimage.minimum_filter(ndimage.maximum_filter(dense, 5), 5)
    clumps: NDArray[np.bool_] = near & ndimage.maximum_filter(ndimage.minimum_filter(closed, 5), 5)
    return clumps
