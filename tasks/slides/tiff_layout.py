"""Which pages of a TIFF are the slide, and what scale the file records."""

from collections import defaultdict
from dataclasses import dataclass

from tifffile import TiffFile, TiffPageSeries

from thyroflow.tasks.images.decoding import DamageError
from thyroflow.tasks.images.tiff_metadata import (
    Pages,
    calibration,
    checked,
    is_stored,
    pictures_of,
    resolution,
    stored_depth,
)
from thyroflow.tasks.slides.pyramid import middle_plane


@dataclass(frozen=True)
class Plane:
    """One focal plane of one level."""

    pages: Pages
    depth: int
    """Its place within pages that hold several, as with Aperio's `ImageDepth`."""


@dataclass(frozen=True)
class TiffLayout:
    levels: tuple[Plane, ...]
    """The chosen focal plane at each size, finest first."""
    um_per_px: tuple[float, float] | None
    notes: tuple[str, ...]


def layout_of(tiff: TiffFile) -> TiffLayout:
    if not tiff.series:
        raise DamageError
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
            by_size[size] += [p for p in _planes(level, tiff) if p not in by_size[size]]
    stacks = [by_size[size] for size in sorted(by_size, reverse=True)]
    if not stacks or not (count := len(stacks[0])):
        raise DamageError
    chosen, note = middle_plane(count)
    levels = tuple(stack[chosen] for stack in stacks if len(stack) == count)
    scale = calibration(tiff, main.keyframe) or resolution(main.keyframe)
    return TiffLayout(levels, scale, (*notes, *note))


def _area(series: TiffPageSeries) -> int:
    page = checked(series.keyframe)
    return page.imagewidth * page.imagelength


def _is_reduction(level: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Labels, thumbnails and photographs of the whole glass are untiled or of another shape."""
    page, base = checked(level.keyframe), main.keyframe
    height = base.imagelength * page.imagewidth / base.imagewidth
    rounding = 1 + max(1.0, base.imagelength / base.imagewidth)
    return (
        page.is_tiled
        and page.dtype == base.dtype
        and page.imagewidth <= base.imagewidth
        and str(level.name).lower() not in ("label", "macro", "thumbnail")
        and abs(height - page.imagelength) <= rounding
    )


def _planes(level: TiffPageSeries, tiff: TiffFile) -> list[Plane]:
    pictures = pictures_of(level, tiff)
    if not all(is_stored(page) for pages in pictures for page in pages):
        raise DamageError
    return [Plane(pages, z) for pages in pictures for z in range(stored_depth(pages[0]))]
