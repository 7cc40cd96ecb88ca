"""SVS, OME and other tiled TIFF slides, decoding each stored tile once per read."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile, TiffFrame, TiffPage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import jpeg
from thyroflow.tasks.images.colour_profile import to_srgb
from thyroflow.tasks.images.decoding import DamageError, blames_file
from thyroflow.tasks.images.pictures import MAX_PIXELS, Colour, Rgb, to_rgb, white_level
from thyroflow.tasks.images.tiff_metadata import checked, is_stored, is_whole
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.pyramid import Pyramid, level_of
from thyroflow.tasks.slides.tiff_layout import layout_of

_JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.JPEG2000,
)


class TiffPyramid(Pyramid):
    def __init__(self, path: Path, tiff: TiffFile) -> None:
        super().__init__(path)
        self._tiff = tiff
        layout = layout_of(tiff)
        self._planes = layout.levels
        self.recorded_um_per_px = layout.um_per_px
        self.notes += layout.notes
        pages = [checked(plane.pages[0]) for plane in self._planes]
        for page in (page for plane in self._planes for page in plane.pages):
            _check_encoding(checked(page), path.name)
        if _is_truncated(tiff):
            raise DamageError
        self._profile = pages[0].iccprofile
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
            alpha = samples.shape[2] in (2, 4)
            colours = samples[..., :-1] if alpha else samples
            if colours.shape[2] != 3 or colours.dtype != np.uint8:
                colours = to_rgb(colours, white=self._white)
            colours = to_srgb(colours, self._profile)
            if alpha:
                opacity = (samples[..., -1] >> 8 * (samples.itemsize - 1)).astype(np.uint8)
                colours = to_rgb(np.dstack([colours, opacity]), background=fill)
            pixels[shared.inside(box)] = colours
        return pixels

    def close(self) -> None:
        self._tiff.close()

    def _samples(self, level: int, tile: Box) -> NDArray[Any] | None:
        """(y, x, samples), or None for a tile that is unscanned or corrupt."""
        bounds, plane = self.levels[level].bounds, self._planes[level]
        across, down = -(-bounds.width // tile.width), -(-bounds.height // tile.height)
        place = tile.top // tile.height * across + tile.left // tile.width
        shown = tile.clipped(bounds)
        channels = []
        for page in plane.pages:
            tags = page.keyframe or page.aspage()
            slabs, (slab, z) = (
                -(-tags.imagedepth // tags.tiledepth),
                divmod(plane.depth, tags.tiledepth),
            )
            for separate in range(tags.shaped[0]):
                try:
                    piece = self._decode(page, (separate * slabs + slab) * across * down + place)
                    if piece is None:
                        return None
                    channels.append(piece[z : z + 1, : shown.height, : shown.width])
                    expected = (1, shown.height, shown.width, tags.shaped[4])
                    if channels[-1].shape != expected or piece.dtype.kind != "u":
                        raise DamageError
                except Exception as error:
                    if not blames_file(error):
                        raise
                    self.corrupt.add((level, tile))
                    return None
        samples: NDArray[Any] = channels[0] if len(channels) == 1 else np.concatenate(channels, 3)
        return samples[0, ...]

    def _decode(self, page: TiffPage | TiffFrame, index: int) -> NDArray[Any] | None:
        """(z, y, x, samples)"""
        if index >= len(page.dataoffsets):
            raise DamageError
        if not page.databytecounts[index] or not page.dataoffsets[index]:
            return None
        # In an OME set the page may lie in another file, which tifffile has closed.
        file, tags = page.parent.filehandle, page.keyframe or page.aspage()
        file.open()
        file.seek(page.dataoffsets[index])
        encoded = file.read(page.databytecounts[index])
        shape, ycbcr = (_rows(tags), tags.tilewidth or tags.imagewidth), _is_ycbcr(tags)
        if tags.compression == COMPRESSION.JPEG:
            tables = page.jpegtables if isinstance(page.jpegtables, bytes) else None
            samples = jpeg.decode_jpeg(encoded, shape, tagged_ycbcr=ycbcr, tables=tables)
        elif tags.compression in _JPEG_2000:
            samples = jpeg.decode_jpeg2000(encoded, shape, tagged_ycbcr=ycbcr)
        else:
            return tags.decode(encoded, index)[0]
        return np.atleast_3d(samples)[None]

    def _sampled_white(self) -> int:
        """One white level for all regions, from tiles spread over the coarsest level."""
        level = self.levels[-1]
        tiles = list(level.bounds.cells(level.tile_width, level.tile_height))
        spread = (self._samples(len(self.levels) - 1, t) for t in tiles[:: len(tiles) // 37 + 1])
        return max((white_level(s[..., :3]) for s in spread if s is not None), default=2**16 - 1)


def _is_ycbcr(page: TiffPage) -> bool:
    """Aperio says so by the compression's number, which Bio-Formats uses for RGB."""
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.shaped[4] == 3:
        bio_formats = page.parent.is_ome or "Bio-Formats" in str(page.software)
        return page.photometric == PHOTOMETRIC.YCBCR or not bio_formats
    return page.photometric == PHOTOMETRIC.YCBCR


def _rows(page: TiffPage) -> int:
    return page.tilelength if page.tilewidth else page.rowsperstrip


def _is_truncated(tiff: TiffFile) -> bool:
    """Whether a tile, or the next page after the last one found, lies past its file's end."""
    pages = (page for series in tiff.series for level in series.levels for page in level.pages)
    return not is_whole(tiff) or any(page is None or not is_stored(page) for page in pages)


def _check_encoding(page: TiffPage, name: str) -> None:
    stored = (page.tilewidth or page.imagewidth) * _rows(page) * page.tiledepth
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
    ):
        raise CaseError(
            f"{name} has a compression or a kind of pixel that is not supported. "
            "Export it as an RGB slide of 8 or 16 bits."
        )
