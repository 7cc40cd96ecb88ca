"""The 15 images of PyRadiomics' eight filters, each only at the region's voxels."""

import math
from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np

from thyroflow.tasks.images.volume import Floats
from thyroflow.tasks.radiomics.crop import Crop
from thyroflow.tasks.radiomics.kernels import local
from thyroflow.tasks.radiomics.names import Filter
from thyroflow.tasks.radiomics.wavelet import AFTER, BEFORE, flat_bands


def filtered(crop: Crop, filters: Collection[Filter]) -> Iterator[Floats]:
    """The images in the order of `names.images`."""
    _, rows, columns = crop.block.shape
    z, y, x = indices = crop.region.inside.nonzero()
    offsets = (z * rows + y) * columns + x
    places = np.array(indices, np.uint32) + np.uint32(BEFORE)
    values = crop.block.ravel()[(rows * columns + columns + 1) * BEFORE :].take(offsets)
    # Four filters map the image's largest magnitude to itself.
    most = crop.magnitude or 1.0
    if "original" in filters:
        yield values
    if "wavelet" in filters:
        bands = (band.take(offsets) for _, band in flat_bands(crop.block))
        smooth = next(bands)
        yield from bands
        yield smooth
    if "square" in filters:
        yield (1 / math.sqrt(most) * values) ** 2
    if "squareroot" in filters:
        yield np.copysign(np.sqrt(most * np.abs(values)), values)
    if "logarithm" in filters:
        yield np.copysign(np.log(np.abs(values) + 1), values) * (most / (np.log(most + 1) or 1))
    if "exponential" in filters:
        yield np.exp(np.log(most) / most * values)
    if "gradient" in filters:
        out = np.empty(len(values))
        local.gradient(_bordered(crop, "edge"), places, np.array(crop.spacing_mm), out)
        yield out
    if "lbp-2D" in filters:
        out = np.empty(len(values))
        _, top, left = (part.start - BEFORE for part in crop.region.box)
        local.binary_pattern(_bordered(crop, "zero"), places, top, left, out)
        yield out


def _bordered(crop: Crop, beyond: Literal["edge", "zero"]) -> Floats:
    """The block, with the edge's value or 0 just beyond the image, where it had wrapped."""
    block = crop.block.copy()
    for axis, (part, size) in enumerate(zip(crop.region.box, crop.image_shape, strict=True)):
        planes = block.swapaxes(0, axis)
        if part.start == 0:
            planes[BEFORE - 1] = planes[BEFORE] if beyond == "edge" else 0
        if part.stop == size:
            planes[-AFTER] = planes[-AFTER - 1] if beyond == "edge" else 0
    return block
