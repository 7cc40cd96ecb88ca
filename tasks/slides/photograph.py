"""A photograph, as a slide with one level."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.images import pictures
from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Level, Pyramid, middle_plane
from thyroflow.tasks.slides.surround import find_field


class Photograph(Pyramid):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        status, found = path.stat(), pictures.describe(path)
        plane, note = middle_plane(found.frames)
        self._pixels = _decode(path, plane, (status.st_ctime_ns, status.st_size))
        height, width = self._pixels.shape[:2]
        self.levels = (Level(Box(0, 0, width, height), 1, width, height),)
        self.recorded_um_per_px = found.calibration or found.resolution
        self.notes += note

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        return pictures.to_rgb(self._pixels[box.inside(self.levels[0].bounds)], background=fill)

    def close(self) -> None:
        """The file was closed once it was decoded."""


@lru_cache(maxsize=1)
def _decode(path: Path, plane: int, version: tuple[int, int]) -> NDArray[np.uint8]:
    """A photograph decodes only as a whole, so the last one is kept for its other regions."""
    pixels = pictures.read_colours(path, plane)
    if (field := find_field(pixels)) is None:
        return pixels
    opacity = pixels[..., 3] if pixels.shape[2] == 4 else np.uint8(255)
    return np.dstack([pixels[..., :3], field * opacity])
