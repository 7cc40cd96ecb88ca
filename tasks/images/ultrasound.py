"""One frame of an ultrasound DICOM file or a plain picture, with what it says of its scale."""

from dataclasses import dataclass
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import SUFFIXES, Rgb, count_frames, read_picture
from thyroflow.tasks.images.scans import is_dicom

_STILLS = (".jpg", ".jpeg", ".png", ".bmp")


@dataclass(frozen=True)
class Region:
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
    regions: tuple[Region, ...] = ()
    aspect: float = 1.0
    """A pixel's height over its width."""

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
            return None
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
        return next(iter(sizes.values()), None)


def read_scan(path: Path, frame: float | None = None) -> Scan:
    """A cine loop needs `frame`, which counts from 1 as in a viewer."""
    if path.is_dir():
        raise CaseError(f"{path.name} is a folder. Name the one file that shows the nodule.")
    if _is_dicom(path):
        from thyroflow.tasks.images.ultrasound_dicom import read_dicom

        return read_dicom(path, frame)
    frames = 1 if path.suffix.lower() in _STILLS else count_frames(path)
    index = frame_index(path.name, frame, frames) if frames > 1 or frame is not None else None
    return Scan(path.name, read_picture(path, background=0, frame=index))


def frame_index(name: str, frame: float | None, frames: int) -> int:
    """The user's frame, checked and counted from 0."""
    if frame is None and frames > 1:
        raise CaseError(f"{name} is a cine loop of {frames} frames. Choose one in a frame column.")
    if frame is not None and not (1 <= frame <= frames and frame == int(frame)):
        raise CaseError(f"{name} has no frame {frame:g}. Give a whole number from 1 to {frames}.")
    return int(frame or 1) - 1


def _is_dicom(path: Path) -> bool:
    """Exports from an archive often have no suffix, and old files no preamble."""
    if path.suffix.lower() in SUFFIXES:
        return False
    try:
        return is_dicom(path) or path.suffix.lower() == ".dcm"
    except PermissionError as error:
        raise CaseError(f"{path.name} is locked. Allow this user to read it.") from error
