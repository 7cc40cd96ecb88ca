"""DICOM slides: one file per level, tied together by their series."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.dicom_frames import pixel_array
from thyroflow.tasks.images.pictures import Colour, Rgb, is_machine_fault, to_rgb
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Pyramid, level_of, unreadable
from thyroflow.tasks.slides.scale import COARSEST_UM_PER_PX
from thyroflow.tasks.slides.vendor import VendorPyramid

_DAMAGE = (InvalidDicomError, EOFError, OSError, ValueError, RuntimeError, struct.error)
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"


def series_of(path: Path) -> str | None:
    """None for a file that is not DICOM."""
    try:
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
    except _DAMAGE as error:
        if is_machine_fault(error):
            raise
        return None
    return str(header.get("SeriesInstanceUID", "")) or None


def open_dicom(files: list[Path]) -> Pyramid:
    """`files` are one series, the one that the user named first."""
    headers = {file: pydicom.dcmread(file, stop_before_pixels=True) for file in files}
    for file, header in headers.items():
        if "TotalPixelMatrixRows" not in header or _is_truncated(file, header):
            raise unreadable(file)
    stacks = {f: h for f, h in headers.items() if h.get("TotalPixelMatrixFocalPlanes", 1) > 1}
    pyramid = _FocalStack(files[0], stacks) if stacks else VendorPyramid(files[0])
    # Its spacing is never a printer's default, and an overview may be all there is.
    pyramid.coarsest_plausible_um_per_px = COARSEST_UM_PER_PX
    return pyramid


def _is_truncated(path: Path, header: pydicom.Dataset) -> bool:
    size = path.stat().st_size
    if not header.file_meta.TransferSyntaxUID.is_encapsulated:
        return bool(
            size < header.NumberOfFrames * header.Rows * header.Columns * header.SamplesPerPixel
        )
    with path.open("rb") as file:
        file.seek(-min(size, 4096), os.SEEK_END)
        return _END_OF_FRAMES not in file.read()


class _FocalStack(Pyramid):
    """The middle plane of a slide with several, which OpenSlide does not open."""

    def __init__(self, path: Path, headers: Mapping[Path, pydicom.Dataset]) -> None:
        super().__init__(path)
        self._files = sorted(headers.items(), key=lambda item: -item[1].TotalPixelMatrixColumns)
        ordered = [header for _, header in self._files]
        if any(header.get("DimensionOrganizationType") != "TILED_FULL" for header in ordered):
            raise CaseError(
                f"{path.name} has several focal planes in sparse tiles. Export one plane."
            )
        bounds = [Box(0, 0, h.TotalPixelMatrixColumns, h.TotalPixelMatrixRows) for h in ordered]
        self.levels = tuple(
            level_of(box, bounds[0], header.Columns, header.Rows)
            for box, header in zip(bounds, ordered, strict=True)
        )
        for element in ordered[0].iterall():
            if element.keyword == "PixelSpacing":
                self.recorded_um_per_px = 1000 * element.value[1], 1000 * element.value[0]
        planes = ordered[0].TotalPixelMatrixFocalPlanes
        self.notes.append(f"plane {planes // 2 + 1} of {planes} focal planes was read")

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        (path, header), bounds = self._files[level], self.levels[level].bounds
        across, down = -(-bounds.width // header.Columns), -(-bounds.height // header.Rows)
        first = header.TotalPixelMatrixFocalPlanes // 2 * across * down
        pixels = np.full((box.height, box.width, 3), fill, np.uint8)
        for tile in box.cells(header.Columns, header.Rows):
            index = first + tile.top // tile.height * across + tile.left // tile.width
            try:
                frame = to_rgb(pixel_array(path, index=index), white=2**header.BitsStored - 1)
            except _DAMAGE as error:
                if is_machine_fault(error):
                    raise
                self.corrupt.add((level, tile))
                continue
            shared = tile.clipped(box)
            pixels[shared.inside(box)] = frame[shared.inside(tile)]
        return pixels

    def close(self) -> None:
        """Each read opens and closes its file."""
