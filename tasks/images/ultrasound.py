"""One frame of an ultrasound DICOM file or a plain picture, with what it says of its scale."""

import math
from dataclasses import dataclass
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import Rgb


@dataclass(frozen=True)
class CalibratedRegion:
    """A calibrated part of the screen. The corners are pixels, both inside it."""

    left: int
    top: int
    right: int
    bottom: int
    pixel_mm: tuple[float, float]
    """(y, x)"""

    def holds(self, y: float, x: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclass(frozen=True)
class Scan:
    name: str
    """The file's name, for messages."""
    pixels: Rgb
    regions: tuple[CalibratedRegion, ...] = ()
    aspect: float = 1.0
    """A pixel's height over its width."""
    pixel_mm: tuple[float, float] | None = None
    """(y, x), where the file states one scale for the whole picture."""
    path: Path | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def is_resized(self) -> bool:
        """Whether a region overruns the picture. Scanners often count one pixel too far."""
        height, width = self.shape
        return any(region.right > width or region.bottom > height for region in self.regions)

    def pixel_mm_at(self, y: float, x: float) -> tuple[float, float] | None:
        """The (y, x) size of a pixel there, if the file settles it."""
        if self.is_resized:
            # A spacing that still equals a region's is as outdated as that region.
            stale = self.pixel_mm and any(
                math.isclose(self.pixel_mm[1], region.pixel_mm[1], rel_tol=0.01)
                for region in self.regions
            )
            return None if stale else self.pixel_mm
        sizes = {
            (round(region.pixel_mm[0], 5), round(region.pixel_mm[1], 5)): region.pixel_mm
            for region in self.regions
            if region.holds(y, x)
        }
        if len(sizes) > 1:
            widths = " and ".join(f"{size[1]:g}" for size in sorted(sizes))
            raise CaseError(
                f"{self.name} has regions of {widths} mm per pixel around the nodule. "
                "Give the right one in a pixel_mm column."
            )
        return next(iter(sizes.values()), self.pixel_mm)
