"""The region of interest: a nodule and the tissue around it, cut out once for all families."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.radiomics.masked_voxels import MAX_VOXELS
from thyroflow.tasks.ultrasound.canvas import Canvas, Plane, WorkingGrid
from thyroflow.tasks.ultrasound.colour import has_doppler
from thyroflow.tasks.ultrasound.filters import signed_distance, smoothed
from thyroflow.tasks.ultrasound.outline import Nodule, bounds, check_size, evenly_spaced
from thyroflow.tasks.ultrasound.values import MIN_PIXELS

BAND = 0.25
"""The width of each boundary band, in units of the nodule's `radius`."""


@dataclass(frozen=True)
class Unit:
    name: str
    """`mm` or `px`, which ends the name of a length."""
    per_pixel: float
    """The size of a working pixel."""


@dataclass(frozen=True)
class Roi:
    """Everything is (y, x) on the working grid, with the skin at the top."""

    grid: WorkingGrid
    unit: Unit
    canvas: Canvas
    nodule: Bools
    outline: Floats
    """(points, yx), evenly spaced and clockwise."""

    @classmethod
    def of(cls, scan: Scan, nodule: Nodule, zoom: tuple[float, float], unit: Unit) -> Self:
        extent = np.ptp(nodule.outline, axis=0) * zoom
        check_size(f"At its scale, the nodule on {scan.name}", extent.round(), "working pixels")
        around = 0.4 * np.array([extent.min(), extent[1]]) + 4
        under = 0.5 * extent[0] + 4
        first = np.floor(nodule.outline.min(axis=0) - around / zoom).clip(0).astype(int)
        last = nodule.outline.max(axis=0) + np.array([under, around[1]]) / zoom
        last = np.minimum(np.ceil(last).astype(int) + 1, scan.shape)
        grid = WorkingGrid((slice(first[0], last[0]), slice(first[1], last[1])), zoom)
        canvas, drawn = Canvas.of(scan.pixels, grid), nodule.mask[grid.window]
        if has_doppler(scan.pixels[grid.window], canvas.coloured, drawn):
            raise CaseError(
                f"{scan.name} has colour Doppler or another colour map over the nodule. "
                "Use the plain B-mode picture."
            )
        outline = evenly_spaced(grid.place(nodule.outline))
        roi = cls(grid, unit, canvas, grid.resample_mask(drawn), outline)
        if np.count_nonzero(roi.nodule & canvas.field) < np.count_nonzero(roi.nodule) / 2:
            raise CaseError(
                f"The nodule lies mostly where {scan.name} shows no echoes. "
                "Check that the mask or the box belongs to this picture."
            )
        if (area := np.count_nonzero(roi.inside)) > MAX_VOXELS:
            raise CaseError(
                f"At its scale, the nodule on {scan.name} covers {area:,} working pixels, and the "
                f"limit is {MAX_VOXELS:,}. Check the outline and the scale."
            )
        if area < MIN_PIXELS:
            raise CaseError(
                f"Callipers or text hide the nodule on {scan.name}. Use a picture without them."
            )
        return roi

    @property
    def grey(self) -> Plane:
        return self.canvas.grey

    @cached_property
    def field(self) -> Bools:
        return self.canvas.field | self.nodule

    @cached_property
    def tissue(self) -> Bools:
        return self.field & ~self.canvas.marks

    @cached_property
    def inside(self) -> Bools:
        """The nodule without the marks drawn on it."""
        return self.nodule & self.tissue

    @cached_property
    def echoes(self) -> Floats:
        """The grey levels of `inside`."""
        return self.grey[self.box][self.inside[self.box]].astype(np.float64)

    @cached_property
    def box(self) -> tuple[slice, slice]:
        return bounds(self.nodule)

    @cached_property
    def blurred(self) -> tuple[Plane, ...]:
        """The picture, and its wavelet approximations at levels 1 to 4."""
        planes = [self.grey]
        for level in range(1, 5):
            planes.append(smoothed(planes[-1], level))
        return tuple(planes)

    @cached_property
    def distance(self) -> Plane:
        """Pixels to the outline, negative inside."""
        distance: Plane = signed_distance(self.nodule)
        return distance

    @cached_property
    def radius(self) -> float:
        """Of the largest circle that fits in the nodule, in pixels."""
        return -float(self.distance[self.box].min())

    def ring(self, start: float, stop: float) -> Bools:
        """The tissue between two distances from the outline, in units of `radius`."""
        within = (self.distance > start * self.radius) & (self.distance <= stop * self.radius)
        return within & self.tissue

    @cached_property
    def bands(self) -> tuple[Bools, Bools]:
        """Just inside the outline, and just outside."""
        return self.ring(-BAND, 0), self.ring(0, BAND)

    @cached_property
    def surround(self) -> Bools:
        """Mostly normal gland at the nodule's depth: what gain and depth are judged by."""
        return self.ring(0.1, 0.7)

    @cached_property
    def posterior(self) -> tuple[Bools, Bools]:
        """The tissue under the nodule, and that at the same depth to both sides.

        It is half as tall as the nodule and spans the middle two thirds of it, clear of the
        shadows that its edges cast. The sides are each a third as wide as the nodule.
        """
        rows, columns = self.box
        depths = slice(rows.stop, rows.stop + (rows.stop - rows.start) // 2)
        across = np.arange(self.grey.shape[1]) + 0.5 - (columns.start + columns.stop) / 2
        across = np.abs(across) / (columns.stop - columns.start)
        under, beside = np.zeros_like(self.nodule), np.zeros_like(self.nodule)
        under[depths] = self.tissue[depths] & (across <= 1 / 3)
        beside[depths] = self.tissue[depths] & (across > 0.55) & (across <= 0.55 + 1 / 3)
        # A sliver at the picture's foot says nothing about a shadow.
        if np.count_nonzero(under.any(axis=1)) < max(4, (depths.stop - depths.start) / 4):
            under[:] = False
        return under, beside
