"""DICOM slides: the files of one series, of which OpenSlide reads only the simplest kinds."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.filereader import read_partial
from pydicom.uid import UID, VLWholeSlideMicroscopyImageStorage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.colour_profile import to_srgb
from thyroflow.tasks.images.decoding import BoundedFile, about, blames_file, decoding
from thyroflow.tasks.images.dicom_values import (
    first_item,
    functional_group,
    numbers,
    text,
    whole,
)
from thyroflow.tasks.images.pictures import Colour, Rgb, to_rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.dicom_tiles import Instance, Tile, TiledLevel, levels_of
from thyroflow.tasks.slides.pyramid import UNREADABLE, Pyramid, level_of, middle_plane
from thyroflow.tasks.slides.scale import COARSEST_UM_PER_PX

_END_OF_GROUP_20 = 0x0020FFFF


def series_of(path: Path) -> str | None:
    """None for a DICOM file that is no level of a slide, such as a label or an annotation."""
    with decoding(UNREADABLE, path.name):
        start = _start(path)
        # Scanners misspell the image type, so only these words are looked for.
        aside = any(word in text(start, "ImageType").upper() for word in ("LABEL", "OVERVIEW"))
        if aside or _kind(start) != VLWholeSlideMicroscopyImageStorage:
            return None
        return text(start, "SeriesInstanceUID") or path.name


def not_a_slide(path: Path) -> CaseError:
    with decoding(UNREADABLE, path.name):
        kind = _kind(_start(path))
    if not kind:
        return CaseError(f"{path.name} {UNREADABLE}")
    if kind == VLWholeSlideMicroscopyImageStorage:
        return CaseError(f"{path.name} is a slide's label or overview. Name the slide's folder.")
    return CaseError(
        f"{path.name} is a DICOM object of the kind {kind.name}, which is not supported as a "
        "slide. Name a whole slide image, or export a photograph as PNG."
    )


def _start(path: Path) -> Dataset:
    with BoundedFile(path) as file:
        return read_partial(file, stop_when=lambda tag, vr, length: tag > _END_OF_GROUP_20)


def _kind(start: Dataset) -> UID:
    return UID(text(start, "SOPClassUID") or text(start.file_meta, "MediaStorageSOPClassUID"))


class DicomPyramid(Pyramid):
    # Its spacing is never a printer's default, and an overview may be all there is.
    coarsest_plausible_um_per_px = COARSEST_UM_PER_PX

    def __init__(self, path: Path, others: list[Path]) -> None:
        super().__init__(path)
        states = [(file, file.stat()) for file in sorted([path, *others])]
        self._levels = _index(tuple((f, s.st_ctime_ns, s.st_size) for f, s in states))
        base = self._levels[0].instance
        self.levels = tuple(
            level_of(each.instance.bounds, base.bounds, *each.instance.encoding.shape[::-1])
            for each in self._levels
        )
        self.notes += middle_plane(self._levels[0].planes)[1]
        with about(base.path), decoding(UNREADABLE):
            measures = functional_group(base.header, 0, "PixelMeasuresSequence")
            if len(spacing := numbers(measures, "PixelSpacing")) == 2:
                self.recorded_um_per_px = 1000 * float(spacing[1]), 1000 * float(spacing[0])
            self._profile = first_item(base.header, "OpticalPathSequence").get("ICCProfile")
            self._white = 2 ** min(max(whole(base.header, "BitsStored", 8), 1), 16) - 1
            photometric = text(base.header, "PhotometricInterpretation")
            if photometric in ("MONOCHROME1", "PALETTE COLOR"):
                raise CaseError(f"is in {photometric}, which is not supported. Export it in RGB.")

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        pixels = np.full((box.height, box.width, 3), fill, np.uint8)
        cells = box.cells(self.levels[level].tile_width, self.levels[level].tile_height)
        tiles = {tile: cell for cell in cells for tile in self._levels[level].tiles.get(cell, ())}
        for tile in sorted(tiles, key=lambda tile: tile.box):
            if (shared := tile.box.clipped(box)).is_empty:
                continue
            try:
                samples = _decode(tile)[shared.inside(tile.box)]
            except Exception as error:
                if not (isinstance(error, CaseError) or blames_file(error)):
                    raise
                self.corrupt.add((level, tiles[tile]))
                continue
            pixels[shared.inside(box)] = to_srgb(to_rgb(samples, white=self._white), self._profile)
        return pixels

    def close(self) -> None:
        """Each read opens and closes its file."""


@lru_cache(maxsize=1)
def _index(versions: tuple[tuple[Path, int, int], ...]) -> list[TiledLevel]:
    """Placing every frame takes seconds, so the last slide is kept for its other regions."""
    instances = []
    for path, *_ in versions:
        with about(path), decoding(UNREADABLE):
            instances.append(Instance.read(path))
    with about(versions[0][0]), decoding(UNREADABLE):
        return levels_of(instances)


def _decode(tile: Tile) -> NDArray[Any]:
    instance = tile.instance
    with BoundedFile(instance.path) as file:
        # pydicom would walk all frames again for each one, in a file without an offset table.
        if instance.encoding.is_colour_jpeg and instance.fragments:
            file.seek(instance.fragments[tile.frame] + 4)
            return instance.encoding.from_jpeg(file.read(int.from_bytes(file.read(4), "little")))
        file.seek(instance.start)
        return instance.encoding.frame(file, tile.frame)
