"""Colour on a B-mode picture: a tint over all of it, drawn marks, or Doppler."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.images.pictures import Rgb
from thyroflow.tasks.radiomics.kernels.compiling import kernel

_OFF_TINT = 45.0
"""Grey levels by which a pixel's colour must leave the tint; JPEG noise stays well under it."""
_STRONGEST_TINT = 90.0
_FLOW_SHARE = 0.01
_BROAD_PX = 13


def grey_and_coloured(pixels: Rgb, window: tuple[slice, slice]) -> tuple[NDArray[np.uint8], Bools]:
    """The luma of `window`, and its pixels that are neither grey nor in the picture's tint."""
    sample = pixels[::16, ::16].reshape(-1, 3).astype(np.float64)
    sample = sample[sample.max(axis=1) > 40]
    tint = np.median(sample[:, ::2] - sample[:, 1:2], axis=0) if len(sample) else np.zeros(2)
    if np.hypot(*tint) > _STRONGEST_TINT:
        tint = np.zeros(2)
    split: tuple[NDArray[np.uint8], Bools] = _split(pixels[window].copy(), *tint)
    return split


def has_doppler(pixels: Rgb, coloured: Bools, nodule: Bools) -> bool:
    """Flow is drawn in patches of red, orange or blue; callipers in thin yellow, green or cyan."""
    area = np.count_nonzero(nodule)
    if np.count_nonzero(coloured & nodule) <= _FLOW_SHARE * area:
        return False
    red, green, blue = np.moveaxis(pixels.astype(np.int16), -1, 0)
    flow = ndimage.binary_opening(coloured & (np.maximum(red, blue) - green > 55), np.ones((3, 3)))
    # Other maps, such as elastography, are told by their breadth alone.
    broad = ndimage.maximum_filter(ndimage.minimum_filter(coloured, _BROAD_PX), _BROAD_PX)
    return bool(np.count_nonzero((flow | broad) & nodule) > _FLOW_SHARE * area)


@kernel("Tuple((u1[:, ::1], b1[:, ::1]))(u1[:, :, ::1], f8, f8)")
def _split(pixels: Rgb, tint_red: float, tint_blue: float) -> tuple[NDArray[np.uint8], Bools]:
    """Colour is red and blue less green. A tint runs from none to three times its median."""
    height, width, _ = pixels.shape
    flat = pixels.ravel()
    grey = np.empty(height * width, np.uint8)
    coloured = np.zeros(height * width, np.bool_)
    strength = max(tint_red**2 + tint_blue**2, 1.0)
    for i in range(height * width):
        r, g, b = np.int32(flat[3 * i]), np.int32(flat[3 * i + 1]), np.int32(flat[3 * i + 2])
        grey[i] = (77 * r + 150 * g + 29 * b + 128) >> 8
        if r != g or b != g:
            red, blue = float(r - g), float(b - g)
            along = min(max((red * tint_red + blue * tint_blue) / strength, 0.0), 3.0)
            off = (red - along * tint_red) ** 2 + (blue - along * tint_blue) ** 2
            coloured[i] = off > _OFF_TINT**2
    return grey.reshape(height, width), coloured.reshape(height, width)
