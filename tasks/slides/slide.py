"""One reader for every slide and photograph, at any working scale."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.formats import open_pyramid
from thyroflow.tasks.slides.glass import clear_unscanned, find_glass
from thyroflow.tasks.slides.pyramid import Pyramid
from thyroflow.tasks.slides.scale import Scale

MAX_SLIDE_PIXELS = 200_000_000_000
_STORED_SIDE_PX = 4096
"""About the most that is decoded at once for resampling."""


@dataclass(frozen=True)
class Slide:
    """A slide seen on a grid of `um_per_px`. Boxes are in pixels of that grid."""

    pyramid: Pyramid
    level0_um_per_px: float
    um_per_px: float
    glass: Colour

    @property
    def zoom(self) -> float:
        """Level-0 pixels per working pixel."""
        return self.um_per_px / self.level0_um_per_px

    @property
    def bounds(self) -> Box:
        full = self.pyramid.levels[0].bounds
        return Box(0, 0, *(max(1, int(side / self.zoom + 1e-6)) for side in full[2:]))

    @property
    def level(self) -> int:
        """The coarsest stored level that is fine enough."""
        finer = sum(level.downsample <= self.zoom * 1.01 for level in self.pyramid.levels)
        return max(0, finer - 1)

    def read(self, box: Box) -> Rgb:
        """Beyond the slide's edge lies glass. A pixel never depends on the box that holds it."""
        shown = box.clipped(self.bounds)
        if shown == box:
            return self._resampled(box)
        pixels = np.full((box.height, box.width, 3), self.glass, np.uint8)
        if not shown.is_empty:
            pixels[shown.inside(box)] = self._resampled(shown)
        return pixels

    def _stored(self, box: Box) -> Rgb:
        pixels = self.pyramid.read(self.level, box, self.glass)
        clear_unscanned(pixels, self.glass)
        return pixels

    def _resampled(self, box: Box) -> Rgb:
        level = self.pyramid.levels[self.level]
        ratio = self.zoom / level.downsample
        if math.isclose(ratio, 1) and box.clipped(level.bounds) == box:
            return self._stored(box)

        def source(target: Box) -> Box:
            scaled = Box(*(int(edge * ratio) for edge in target))
            return scaled.grown(math.ceil(ratio) + 2).clipped(level.bounds)

        # Pillow rounds its weights, so it is given the same blocks whatever box was asked for.
        side = int(np.clip(_STORED_SIDE_PX / ratio, 1, 128))
        span = side * max(1, int(_STORED_SIDE_PX / ratio / side))
        method = Image.Resampling.BILINEAR if ratio > 1 else Image.Resampling.BICUBIC
        pixels = np.empty((box.height, box.width, 3), np.uint8)
        for batch in box.cells(span, span):
            blocks = [cell.clipped(self.bounds) for cell in batch.clipped(box).cells(side, side)]
            window = source(blocks[0].joined(blocks[-1]))
            stored = self._stored(window)
            for block in blocks:
                needed, shared = source(block), block.clipped(box)
                exact = np.minimum(np.multiply(block, ratio), level.bounds[2:] * 2) - needed[:2] * 2
                piece = Image.fromarray(stored[needed.inside(window)])
                resized = piece.resize((block.width, block.height), method, tuple(exact))
                pixels[shared.inside(box)] = np.asarray(resized)[shared.inside(block)]
        return pixels


@contextmanager
def open_slide(
    path: Path,
    scale: Scale,
    working_um_per_px: float | None = None,
    glass: Colour | None = None,
    *,
    coarsest: float = math.inf,
) -> Iterator[Slide]:
    """By default it is read at its own scale, and its glass is looked for.

    A slide whose own µm per pixel exceed `coarsest` is rejected.
    """
    with closing(open_pyramid(path)) as pyramid:
        full = pyramid.levels[0].bounds
        own = scale.of(pyramid)
        if own > coarsest:
            raise CaseError(
                f"{path.name} has {own:.5g} µm per pixel, and cells can be measured only up to "
                f"{coarsest:g}. Give a scan or a photograph at a higher magnification."
            )
        working = working_um_per_px or own
        pixels = round(full.width * full.height * max(1, own / working) ** 2)
        if pixels > MAX_SLIDE_PIXELS:
            raise CaseError(
                f"{path.name} has {pixels:,} pixels at {min(own, working):.3g} µm per pixel, and "
                f"the limit is {MAX_SLIDE_PIXELS:,}. Check its scale, or export part of it."
            )
        yield Slide(pyramid, own, working, glass or find_glass(pyramid))
