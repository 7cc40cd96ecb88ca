"""Cutting a slide into square patches, and keeping those with cells in them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.glass import brightness
from thyroflow.tasks.slides.slide import Slide

MIN_SHARE = 0.02
MIN_DENSITY = 0.15
SMOOTHING_UM = 0.5


@dataclass(frozen=True)
class PatchGrid:
    patch_px: int
    stride_px: int

    @property
    def reach_px(self) -> int:
        """How far a patch's centre can be from tissue that it shows; for `plan_regions`."""
        return self.patch_px // 2

    def boxes(self, bounds: Box, core: Box) -> list[Box]:
        """The patches whose centres lie in `core`, row by row.

        All lie wholly within `bounds`, unless that is smaller than one patch.
        """

        def starts(low: int, high: int, size: int) -> range:
            centre = min(self.patch_px, size) // 2
            first = math.ceil(max(0, low - centre) / self.stride_px) * self.stride_px
            return range(
                first, min(high - centre, max(0, size - self.patch_px) + 1), self.stride_px
            )

        return [
            Box(left, top, left + self.patch_px, top + self.patch_px)
            for top in starts(core.top, core.bottom, bounds.height)
            for left in starts(core.left, core.right, bounds.width)
        ]


@dataclass(frozen=True)
class CoveringGrid(PatchGrid):
    """Goes on to the right and bottom edges, with padding."""

    sliver_px: int = 0
    """The widest strip that gets no patches of its own."""

    def boxes(self, bounds: Box, core: Box) -> list[Box]:
        beyond = max(0, min(self.stride_px, self.patch_px) - 1 - self.sliver_px)
        padded = [size + beyond if size > self.patch_px else size for size in bounds[2:]]
        reach = [
            far if edge >= size else edge
            for edge, size, far in zip(core[2:], bounds[2:], padded, strict=True)
        ]
        return super().boxes(Box(0, 0, *padded), Box(core.left, core.top, *reach))


@dataclass(frozen=True)
class Patches:
    """Overlapping patches, held as the one picture that they are cut from."""

    pixels: Rgb
    window: Box
    """What `pixels` shows."""
    boxes: tuple[Box, ...]

    def cut(self, box: Box) -> Rgb:
        return self.pixels[box.inside(self.window)]


def read_patches(
    slide: Slide, core: Box, grid: PatchGrid, *, max_brightness: float | None = None
) -> Patches:
    """The patches of one box of a region that are stained enough to keep, padded with glass.

    With `max_brightness`, those with a mean below it are kept instead.
    """
    boxes = grid.boxes(slide.bounds, core)
    if not boxes:
        return Patches(np.empty((0, 0, 3), np.uint8), Box(0, 0, 0, 0), ())
    window = boxes[0].joined(boxes[-1])
    pixels = slide.read(window)
    unpadded = [box.clipped(slide.bounds).inside(window) for box in boxes]
    if max_brightness is None:
        stain = stained(pixels, slide.glass, slide.um_per_px)
        keep = [has_enough(stain[place]) for place in unpadded]
    else:
        keep = [pixels[place].mean() < max_brightness for place in unpadded]
    return Patches(pixels, window, tuple(b for b, kept in zip(boxes, keep, strict=True) if kept))


def stained(pixels: Rgb, glass: Colour, um_per_px: float) -> NDArray[np.bool_]:
    """Where the smoothed optical density against glass is above `MIN_DENSITY`."""
    light = brightness(pixels)
    radius = (SMOOTHING_UM / um_per_px - 1) / 2
    if radius > 0.05:
        light = np.asarray(Image.fromarray(light).filter(ImageFilter.BoxBlur(radius)))
    return light < math.ceil(sum(glass) / 3 * 10**-MIN_DENSITY)


def has_enough(marked: NDArray[np.bool_]) -> bool:
    """The keep rule, on the marked pixels of one patch without its padding."""
    return bool(np.count_nonzero(marked) >= MIN_SHARE * marked.size)
