"""SVS, OME and other tiled TIFF slides, decoding each stored tile once per read."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile, TiffFrame, TiffPage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import MAX_PIXELS, Colour, Rgb, to_rgb, white_level
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Pyramid, level_of, unreadable
from thyroflow.tasks.slides.tiff_layout import layout_of

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


class TiffPyramid(Pyramid):
    def __init__(self, path: Path, tiff: TiffFile) -> None:
        super().__init__(path)
        self._tiff = tiff
        if _is_truncated(tiff):
            raise unreadable(path)
        layout = layout_of(tiff)
        self._planes = layout.levels
        self.recorded_um_per_px = layout.um_per_px
        self.notes += layout.notes
        pages = [_tags(plane[0]) for plane in self._planes]
        for page in pages:
            _check_encoding(page, path.name)
        bounds = [Box(0, 0, page.imagewidth, page.imagelength) for page in pages]
        self.levels = tuple(
            level_of(box, bounds[0], page.tilewidth or box.width, _rows(page))
            for box, page in zip(bounds, pages, strict=True)
        )
        self._white = 255 if pages[0].dtype == np.uint8 else self._sampled_white()

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        pixels = np.empty((box.height, box.width, 3), np.uint8)
        for tile in box.cells(self.levels[level].tile_width, self.levels[level].tile_height):
            shared = tile.clipped(box)
            samples = self._samples(level, tile)
            if samples is None:
                pixels[shared.inside(box)] = fill
                continue
            samples = samples[shared.inside(tile)]
            if samples.shape[2] != 3 or samples.dtype != np.uint8:
                samples = to_rgb(samples, background=fill, white=self._white)
            pixels[shared.inside(box)] = samples
        return pixels

    def close(self) -> None:
        self._tiff.close()

    def _samples(self, level: int, tile: Box) -> NDArray[Any] | None:
        """(y, x, samples), or None for a tile that is unscanned or corrupt."""
        bounds = self.levels[level].bounds
        across, down = -(-bounds.width // tile.width), -(-bounds.height // tile.height)
        index = tile.top // tile.height * across + tile.left // tile.width
        channels = []
        for page in self._planes[level]:
            for separate in range(_tags(page).shaped[0]):
                try:
                    channel = self._decode(page, separate * across * down + index)
                except (RuntimeError, ValueError, IndexError):
                    self.corrupt.add((level, tile))
                    return None
                if channel is None:
                    return None
                channels.append(channel)
        return channels[0] if len(channels) == 1 else np.dstack(channels)

    def _decode(self, page: TiffPage | TiffFrame, index: int) -> NDArray[Any] | None:
        if not page.databytecounts[index] or not page.dataoffsets[index]:
            return None
        self._tiff.filehandle.seek(page.dataoffsets[index])
        encoded = self._tiff.filehandle.read(page.databytecounts[index])
        if _tags(page).compression == COMPRESSION.JPEG:
            # libjpeg paints over damage in silence; a sound scan runs unbroken to its end mark.
            marker = _JPEG_MARKER.search(encoded, encoded.rindex(b"\xff\xda") + 2)
            if marker is None or marker[0] != b"\xff\xd9":
                raise ValueError("broken JPEG scan")
        decoded = _tags(page).decode(encoded, index, jpegtables=page.jpegtables)[0]
        return None if decoded is None else decoded[0]

    def _sampled_white(self) -> int:
        """One white level for all regions, from tiles spread over the coarsest level."""
        level = self.levels[-1]
        tiles = list(level.bounds.cells(level.tile_width, level.tile_height))
        spread = (self._samples(len(self.levels) - 1, t) for t in tiles[:: len(tiles) // 37 + 1])
        return max((white_level(s[..., :3]) for s in spread if s is not None), default=2**16 - 1)


def _tags(page: TiffPage | TiffFrame) -> TiffPage:
    """The page that says how this one is encoded."""
    return page.keyframe or page.aspage()


def _rows(page: TiffPage) -> int:
    return page.tilelength or page.rowsperstrip


def _is_truncated(tiff: TiffFile) -> bool:
    """Whether a tile, or the next page after the last one found, lies past the file's end."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        return True
    pages = (page for series in tiff.series for level in series.levels for page in level.pages)
    return any(
        page is None or np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size
        for page in pages
    )


def _check_encoding(page: TiffPage, name: str) -> None:
    stored = (page.tilewidth or page.imagewidth) * _rows(page)
    if stored > MAX_PIXELS:
        raise CaseError(
            f"{name} stores {stored:,} pixels in one piece, and the limit is {MAX_PIXELS:,}. "
            "Save it as a tiled TIFF."
        )
    plain = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK) or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in TIFF.IMAGE_COMPRESSIONS
    )
    if not (
        plain
        and page.compression in TIFF.DECOMPRESSORS
        and page.dtype in (np.dtype("u1"), np.dtype("u2"))
        and page.samplesperpixel <= 4
        and page.imagedepth == 1
    ):
        raise CaseError(
            f"{name} is not stored as 8-bit or 16-bit RGB in a known compression. "
            "Export it as an RGB slide."
        )
