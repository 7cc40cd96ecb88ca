"""NDPI, MRXS and the other scanners' own formats, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.colour_profile import to_srgb
from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Level, Pyramid, level_of


class VendorPyramid(Pyramid):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._slide = self._open()
        self.levels = tuple(self._level(index) for index in range(self._slide.level_count))
        recorded = self._slide.properties
        if "openslide.mpp-x" in recorded and "openslide.mpp-y" in recorded:
            self.recorded_um_per_px = (
                float(recorded["openslide.mpp-x"]),
                float(recorded["openslide.mpp-y"]),
            )

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        canvas = Image.new("RGB", (box.width, box.height), fill)
        if not self._paint(canvas, level, box, box):
            for tile in box.cells(self.levels[level].tile_width, self.levels[level].tile_height):
                if not self._paint(canvas, level, tile.clipped(box), box):
                    self.corrupt.add((level, tile))
        return np.array(canvas)

    def close(self) -> None:
        self._slide.close()

    def _open(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self.path)
        except openslide.OpenSlideError as error:
            raise CaseError(
                f"{self.path.name} is truncated, lacks a file that belongs with it, or is of a "
                f"kind that is not supported. OpenSlide says: {error}"
            ) from error

    def _level(self, index: int) -> Level:
        sizes = self._slide.level_dimensions
        width, height = (
            int(self._slide.properties.get(f"openslide.level[{index}].tile-{side}", 256))
            for side in ("width", "height")
        )
        return level_of(Box(0, 0, *sizes[index]), Box(0, 0, *sizes[0]), width, height)

    def _paint(self, canvas: Image.Image, level: int, box: Box, whole: Box) -> bool:
        downsample = self._slide.level_downsamples[level]
        corner = (round(box.left * downsample), round(box.top * downsample))
        try:
            piece = self._slide.read_region(corner, level, (box.width, box.height))
        except openslide.OpenSlideError:
            # After one error a handle refuses everything.
            self._slide.close()
            self._slide = self._open()
            return False
        piece = Image.fromarray(to_srgb(np.asarray(piece), piece.info.get("icc_profile")))
        canvas.paste(piece, (box.left - whole.left, box.top - whole.top), piece)
        return True
