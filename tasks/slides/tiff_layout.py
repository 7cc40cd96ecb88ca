"""Which pages of a TIFF are the slide, and what scale the file records."""

import re
from collections import defaultdict
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from thyroflow.tasks.core.errors import CaseError

Plane = tuple[TiffPage | TiffFrame, ...]
"""One focal plane of one level: a page, or one each for red, green and blue."""

_UM_PER_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_UM_PER_TIFF_UNIT = {
    RESUNIT.INCH: 25_400.0,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1.0,
}


@dataclass(frozen=True)
class TiffLayout:
    levels: tuple[Plane, ...]
    """The chosen focal plane at each size, finest first."""
    um_per_px: tuple[float, float] | None
    notes: tuple[str, ...]


def layout_of(tiff: TiffFile) -> TiffLayout:
    main = max(tiff.series, key=_area)
    notes = []
    # OME says which pages belong together; elsewhere only their sizes do.
    series = [main] if tiff.is_ome else tiff.series
    scans = sum(_area(other) > _area(main) / 10 for other in tiff.series if other.keyframe.is_tiled)
    if tiff.is_ome and scans > 1:
        notes.append(f"only the largest of {scans} scanned areas was read")
    by_size: dict[tuple[int, int], list[Plane]] = defaultdict(list)
    for level in (level for one in series for level in one.levels):
        if level is main or _is_reduction(level, main):
            size = (level.keyframe.imagewidth, level.keyframe.imagelength)
            by_size[size] += [p for p in _planes(level, tiff.filename) if p not in by_size[size]]
    stacks = [by_size[size] for size in sorted(by_size, reverse=True)]
    count = len(stacks[0])
    if count > 1:
        notes.append(f"plane {count // 2 + 1} of {count} focal planes was read")
    levels = tuple(stack[count // 2] for stack in stacks if len(stack) == count)
    return TiffLayout(levels, _recorded_scale(tiff, main), tuple(notes))


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_reduction(level: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Labels, thumbnails and photographs of the whole glass are untiled or of another shape."""
    page, base = level.keyframe, main.keyframe
    height = base.imagelength * page.imagewidth / base.imagewidth
    rounding = 1 + max(1.0, base.imagelength / base.imagewidth)
    return (
        page.is_tiled
        and page.dtype == base.dtype
        and level.name.lower() not in ("label", "macro", "thumbnail")
        and abs(height - page.imagelength) <= rounding
    )


def _planes(level: TiffPageSeries, name: str) -> list[Plane]:
    pages = [page for page in level.pages if page is not None]
    channels = level.sizes.get("channel", 1)
    if channels == 1:
        return [(page,) for page in pages]
    if channels != 3 or level.keyframe.samplesperpixel != 1:
        raise CaseError(
            f"{name} has {channels} separate channels, as a fluorescence scan does. "
            "Give a brightfield scan."
        )
    index = np.arange(len(pages)).reshape(level.shape[:-2])
    triples = np.moveaxis(index, level.axes.index("C"), -1).reshape(-1, 3)
    return [tuple(pages[number] for number in triple) for triple in triples]


def _recorded_scale(tiff: TiffFile, main: TiffPageSeries) -> tuple[float, float] | None:
    page = main.keyframe
    if tiff.is_ome and (scale := _ome_scale(tiff.ome_metadata or "", page)):
        return scale
    if found := re.search(r"\|MPP = (\d+[.,]?\d*)", page.description):
        return (float(found[1].replace(",", ".")),) * 2
    unit = _UM_PER_TIFF_UNIT.get(RESUNIT(page.resolutionunit))
    if page.is_tiled and unit and "XResolution" in page.tags and all(page.resolution):
        return unit / page.resolution[0], unit / page.resolution[1]
    return None


def _ome_scale(xml: str, page: TiffPage) -> tuple[float, float] | None:
    for pixels in ElementTree.fromstring(xml).iterfind(".//{*}Pixels"):
        if pixels.get("SizeX") == str(page.imagewidth):
            x, y = (
                float(pixels.get(f"PhysicalSize{axis}", 0))
                * _UM_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                for axis in "XY"
            )
            return (x, y or x) if x else None
    return None
