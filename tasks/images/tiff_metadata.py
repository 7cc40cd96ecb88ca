"""What a TIFF says of its scale and its channels, in ImageJ's, OME's or Aperio's words."""

import logging
import math
import re
import struct
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import DamageError

# Its warnings name files, whose names often name patients.
logging.getLogger("tifffile").disabled = True

Pages = tuple[TiffPage | TiffFrame, ...]
"""One picture: a page, or one each for red, green and blue."""

_MAX_TILE_DEPTH = 1024


def opened(path: Path, omexml: str | None = None) -> TiffFile:
    """tifffile would follow for ever a chain of pages that leads back into itself."""
    with ExitStack() as stack:
        tiff = stack.enter_context(TiffFile(path, omexml=omexml))
        file, layout, seen = tiff.filehandle, tiff.tiff, set[int]()
        offset = tiff.pages.first.offset if tiff.pages else 0
        with suppress(struct.error):
            while 0 < offset < file.size:
                if offset in seen:
                    raise DamageError
                seen.add(offset)
                file.seek(offset)
                (tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
                file.seek(min(file.tell() + tags * layout.tagsize, file.size))
                (offset,) = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))
        stack.pop_all()
        return tiff


_UM_PER_UNIT = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0
)
_UM_PER_RESOLUTION_UNIT = {
    RESUNIT.INCH: 25_400.0,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1.0,
}


def checked(page: TiffPage | TiffFrame | None) -> TiffPage:
    """The page that says how this one is encoded. tifffile hands on whatever its tags hold."""
    if page is None:
        raise DamageError
    tags = page.keyframe or page.aspage()
    sizes = tags.imagewidth, tags.imagelength, tags.imagedepth, tags.samplesperpixel, tags.tiledepth
    pieces = (tags.tilewidth, tags.tilelength) if tags.tilewidth else (tags.rowsperstrip,)
    whole = all(isinstance(size, int) and size > 0 for size in (*sizes, *pieces))
    if not whole or tags.tiledepth > _MAX_TILE_DEPTH or not isinstance(tags.description, str):
        raise DamageError
    return tags


def decoded(page: TiffPage | TiffFrame, like: TiffPage) -> NDArray[Any]:
    """A whole page, which must have the size and type of one whose size has been checked."""
    tags = checked(page)
    # A tile may be larger than its page, but not by this much.
    oversized = math.prod(tags.chunks) > 2 * like.size + 2**24
    if (tags.shape, tags.dtype) != (like.shape, like.dtype) or oversized:
        raise DamageError
    if not is_stored(page) or stored_depth(page) < tags.imagedepth:
        raise DamageError
    return page.asarray(maxworkers=1)


def stored_depth(page: TiffPage | TiffFrame) -> int:
    """The planes that it has tiles or strips for, which may be fewer than `ImageDepth` says."""
    tags = checked(page)
    slabs = -(-tags.imagedepth // tags.tiledepth)
    listed = len(page.dataoffsets) * slabs // math.prod(tags.chunked)
    if listed < slabs and tags.shaped[0] > 1:
        raise DamageError
    return min(tags.imagedepth, listed * tags.tiledepth)


def is_stored(page: TiffPage | TiffFrame) -> bool:
    """Whether it lists the tiles or strips of a whole plane, all within its file."""
    offsets, sizes = np.asarray(page.dataoffsets), np.asarray(page.databytecounts)
    return bool(
        offsets.ndim == 1
        and offsets.shape == sizes.shape
        and {offsets.dtype.kind, sizes.dtype.kind} <= {"i", "u"}
        and stored_depth(page) > 0
        and min(offsets.min(), sizes.min()) >= 0
        and np.add(offsets, sizes, dtype=float).max() <= page.parent.filehandle.size
    )


def is_whole(tiff: TiffFile) -> bool:
    """tifffile reads a stack that was cut short as a shorter stack."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def calibration(tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    """µm per pixel as (x, y), where a microscope's or ImageJ's own record gives it."""
    if (pixels := _ome_pixels(tiff, page)) is not None:
        x, y = (
            _number(pixels.get(f"PhysicalSize{axis}"))
            * _UM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        if x:
            return x, y or x
    if found := re.search(r"\|MPP = (\d+[.,]?\d*)", page.description):
        return (float(found[1].replace(",", ".")),) * 2
    unit = str((tiff.imagej_metadata or {}).get("unit")).lower()
    return _per_pixel(page, _UM_PER_UNIT.get(unit))


def resolution(page: TiffPage) -> tuple[float, float] | None:
    """µm per pixel as (x, y) by the plain tags. An untiled picture's DPI are a printer's."""
    if page.resolutionunit == RESUNIT.INCH and not page.is_tiled:
        return None
    units = _UM_PER_RESOLUTION_UNIT.items()
    return _per_pixel(page, next((um for unit, um in units if unit == page.resolutionunit), None))


def pictures_of(series: TiffPageSeries, tiff: TiffFile) -> list[Pages]:
    """Its focal planes or frames, with separate channels put together."""
    pages = [page for page in series.pages if page is not None]
    channels = series.sizes.get("channel", 1)
    if channels == 1:
        return [(page,) for page in pages]
    if channels != 3 or series.keyframe.samplesperpixel != 1:
        raise CaseError(
            f"{tiff.filename} has {channels} separate channels, as a fluorescence scan does. "
            "Give a picture in red, green and blue."
        )
    if len(pages) != math.prod(series.shape[:-2]) or "C" not in series.axes[:-2]:
        raise DamageError
    index = np.arange(len(pages)).reshape(series.shape[:-2])
    triples = np.moveaxis(index, series.axes.index("C"), -1).reshape(-1, 3)
    order = _channel_order(tiff, series.keyframe)
    return [tuple(pages[triple[channel]] for channel in order) for triple in triples]


def _channel_order(tiff: TiffFile, page: TiffPage) -> list[int]:
    """The channels that are shown in red, green and blue; by default in that order."""
    colours: list[Any] = []
    if (pixels := _ome_pixels(tiff, page)) is not None:
        packed = (int(_number(each.get("Color"))) for each in pixels.iterfind("{*}Channel"))
        colours = [[rgba >> shift & 255 for shift in (24, 16, 8)] for rgba in packed]
    elif isinstance(tables := (tiff.imagej_metadata or {}).get("LUTs"), list):
        colours = [table[:, -1] for table in tables if np.shape(table) == (3, 256)]
    strongest = [int(np.argmax(colour)) for colour in colours]
    return [strongest.index(c) for c in range(3)] if sorted(strongest) == [0, 1, 2] else [0, 1, 2]


def _ome_pixels(tiff: TiffFile, page: TiffPage) -> ElementTree.Element | None:
    if not tiff.is_ome:
        return None
    every = ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Pixels")
    size = str(page.imagewidth), str(page.imagelength)
    return next((each for each in every if (each.get("SizeX"), each.get("SizeY")) == size), None)


def _per_pixel(page: TiffPage, unit_um: float | None) -> tuple[float, float] | None:
    if not unit_um or "XResolution" not in page.tags:
        return None
    x, y = (_number(side) for side in page.resolution)
    return (unit_um / x, unit_um / y) if x and y else None


def _number(stated: Any) -> float:
    """0 for what is none."""
    try:
        number = float(stated)
    except (TypeError, ValueError):
        return 0.0
    return number if math.isfinite(number) else 0.0
