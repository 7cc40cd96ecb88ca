"""A photograph, as a slide with one level and no scale."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from thyroflow.tasks.images import pictures
from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Level, Pyramid


class Photograph(Pyramid):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        status = path.stat()
        self._samples, self._white, planes = _decode(path, (status.st_ctime_ns, status.st_size))
        height, width = self._samples.shape[:2]
        self.levels = (Level(Box(0, 0, width, height), 1, width, height),)
        if planes > 1:
            self.notes.append(f"plane {planes // 2 + 1} of {planes} focal planes was read")

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        samples = self._samples[box.inside(self.levels[0].bounds)]
        return pictures.to_rgb(samples.copy(), background=fill, white=self._white)

    def close(self) -> None:
        """The file was closed once it was decoded."""


@lru_cache(maxsize=1)
def _decode(path: Path, version: tuple[int, int]) -> tuple[NDArray[Any], int, int]:
    """A photograph decodes only as a whole, so the last one is kept for its other regions."""
    planes = pictures.count_frames(path)
    samples = pictures.read_samples(path, planes // 2)
    return samples, pictures.white_level(samples[..., :3] if samples.ndim == 3 else samples), planes
