"""The colour of a slide's empty glass, against which stain is judged."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Pyramid

WHITE: Colour = (255, 255, 255)
_BLACK = 3
"""No stain is this dark in all three channels over an area wider than a nucleus."""
_BLACK_SIDE_PX = 48
_DIM = 40
_SAMPLE_PIXELS = 2_000_000


def brightness(pixels: Rgb) -> NDArray[np.uint8]:
    """The mean of red, green and blue."""
    total = np.add(pixels[..., 0], pixels[..., 1], dtype=np.uint16)
    total += pixels[..., 2]
    total //= 3
    return total.astype(np.uint8)


def find_glass(pyramid: Pyramid) -> Colour:
    """The colour at the 99th percentile of brightness. Refuses a fluorescence slide."""
    sample = _sample(pyramid)
    strongest = np.maximum(np.maximum(sample[:, 0], sample[:, 1]), sample[:, 2])
    scanned, lit = strongest > _BLACK, strongest >= _DIM
    if not scanned.any():
        return WHITE
    if lit.mean() < 0.5 and (
        lit[scanned].mean() < 0.5 or np.median(sample[lit].min(axis=1)) < 2 * _DIM
    ):
        raise CaseError(
            f"{pyramid.path.name} is mostly dark, as a fluorescence scan is. "
            "Give a brightfield picture of a stained smear."
        )
    sample = sample[scanned]
    light = brightness(sample)
    glass = np.searchsorted(np.bincount(light).cumsum(), 0.99 * len(light))
    red, green, blue = np.rint(sample[light == glass].mean(axis=0)).clip(1).astype(int).tolist()
    return red, green, blue


def clear_unscanned(pixels: Rgb, glass: Colour) -> None:
    """Converters write unscanned areas as black; turn them back into glass, in place."""
    step = _BLACK_SIDE_PX // 2
    spots = np.pad((pixels[::step, ::step] <= _BLACK).all(axis=2), 1, mode="edge")
    if not (spots[1:, 1:] & spots[1:, :-1] & spots[:-1, 1:] & spots[:-1, :-1]).any():
        return
    from scipy import ndimage

    black = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]) <= _BLACK
    wide = ndimage.minimum_filter(black, _BLACK_SIDE_PX + 1, mode="nearest")
    # The extra pixels take in the ringing that JPEG leaves along a black edge.
    pixels[ndimage.maximum_filter(wide, _BLACK_SIDE_PX + 9)] = glass


def _sample(pyramid: Pyramid) -> Rgb:
    """(pixels, RGB) from all over the slide, with unscanned areas black."""
    areas = [level.bounds.width * level.bounds.height for level in pyramid.levels]
    index = next((i for i, area in enumerate(areas) if area <= _SAMPLE_PIXELS), len(areas) - 1)
    bounds = pyramid.levels[index].bounds
    windows = [bounds]
    if areas[index] > _SAMPLE_PIXELS and pyramid.levels[index].tile_width < bounds.width:
        windows = [
            Box(x, y, x + 128, y + 128).clipped(bounds)
            for y in range(0, bounds.height, bounds.height // 11 + 1)
            for x in range(0, bounds.width, bounds.width // 11 + 1)
        ]
    # Averaging pairs of pixels keeps a camera's noise from passing for the brightest glass.
    factor = max(2, round((windows[0].width * windows[0].height / _SAMPLE_PIXELS) ** 0.5))
    pieces = (Image.fromarray(pyramid.read(index, box, (0, 0, 0))) for box in windows)
    return np.concatenate([np.asarray(piece.reduce(factor)).reshape(-1, 3) for piece in pieces])
