"""The bands of a one-level undecimated coif1 transform, in two or three dimensions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pywt
from numpy.typing import NDArray

from thyroflow.tasks.images.volume import Floats
from thyroflow.tasks.radiomics.kernels.wavelet import convolve

_COIF1 = pywt.Wavelet("coif1")
_TAPS = {"L": np.array(_COIF1.dec_lo), "H": np.array(_COIF1.dec_hi)}
BEFORE, AFTER = 2, 3
"""The voxels that the filters reach on each side."""


def wavelet_bands(
    image: NDArray[Any], box: tuple[slice, ...] | None = None
) -> Iterator[tuple[str, Floats]]:
    """Each band of a (y, x) or (z, y, x) image, named as PyRadiomics does: `LH` is low along x.

    With `box`, only that part of each band is computed, and it equals the whole band's.
    """
    block = surroundings(image, box or (slice(None),) * image.ndim)
    shape = [size - BEFORE - AFTER for size in block.shape]
    for name, flat in flat_bands(block):
        yield name, np.ndarray(shape, np.float64, flat, 0, block.strides)


def surroundings(image: NDArray[Any], box: tuple[slice, ...]) -> Floats:
    """A copy of `box` with the margins `BEFORE` and `AFTER`, which wrap at the image's border."""
    near, wrapping = [], {}
    for axis, (part, size) in enumerate(zip(box, image.shape, strict=True)):
        start, stop, _ = part.indices(size)
        if start >= BEFORE and stop + AFTER <= size:
            near.append(slice(start - BEFORE, stop + AFTER))
        else:
            near.append(slice(None))
            # The transform is periodic over an even length: an odd axis repeats its first voxel.
            wrapping[axis] = np.arange(start - BEFORE, stop + AFTER) % (size + size % 2) % size
    image = image[tuple(near)]
    for axis, places in wrapping.items():
        image = image.take(places, axis)
    return np.array(image, np.float64, order="C")


def flat_bands(block: Floats) -> Iterator[tuple[str, Floats]]:
    """The bands within the margins of `surroundings`, from the first voxel, with its strides."""
    return _split(block, "", block.ravel())


def _split(block: Floats, name: str, flat: Floats) -> Iterator[tuple[str, Floats]]:
    if len(name) == block.ndim:
        yield name, flat
        return
    stride = block.strides[-1 - len(name)] // block.itemsize
    for letter, taps in _TAPS.items():
        band = np.empty(len(flat) - (BEFORE + AFTER) * stride)
        convolve(flat, stride, taps, band)
        yield from _split(block, name + letter, band)
