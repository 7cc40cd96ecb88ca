"""Outlines drawn on a picture, so that a person can see what was measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage.segmentation import find_boundaries

from thyroflow.tasks.core.extractor import Overlay

Colour = tuple[int, int, int]

COLOURS: tuple[Colour, ...] = ((255, 214, 0), (0, 200, 255), (255, 80, 200), (80, 230, 100))
"""Yellow, cyan, magenta and green: the outlines' colours, in order."""


def outlined(
    caption: str,
    picture: NDArray[Any],
    masks: Sequence[NDArray[Any]],
    *,
    longest_px: int = 256,
    window: tuple[float, float] = (0, 255),
    aspect: float = 1.0,
    colours: Sequence[Colour] = COLOURS,
) -> Overlay:
    """A (y, x) or (y, x, RGB) picture, resized to `longest_px`, with each mask's outline.

    Masks are (y, x), as booleans or as labels, of which each gets an outline. `window` holds the
    values shown as black and white, and `aspect` is a pixel's height over its width.
    """
    height, width = picture.shape[0] * aspect, picture.shape[1]
    zoom = longest_px / max(height, width)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    if picture.dtype != np.uint8 or window != (0, 255):
        shade = (np.nan_to_num(picture.astype(np.float32)) - window[0]) / (window[1] - window[0])
        picture = np.rint(255 * shade.clip(0, 1)).astype(np.uint8)
    resized = Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR)
    pixels = np.array(resized.convert("RGB"))
    rows = ((np.arange(size[1]) + 0.5) * picture.shape[0] / size[1]).astype(int)
    columns = ((np.arange(size[0]) + 0.5) * picture.shape[1] / size[0]).astype(int)
    for number, mask in enumerate(masks):
        labels = np.pad(mask[np.ix_(rows, columns)], 1)
        pixels[find_boundaries(labels, mode="inner")[1:-1, 1:-1]] = colours[number % len(colours)]
    return Overlay(caption, pixels)
