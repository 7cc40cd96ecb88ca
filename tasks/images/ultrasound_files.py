"""Reading an ultrasound picture, or a DICOM frame in any encoding, as a viewer shows it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_windowing

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import pictures
from thyroflow.tasks.images.decoding import DamageError, about, decoding
from thyroflow.tasks.images.dicom_files import is_dicom
from thyroflow.tasks.images.dicom_pixels import Encoding
from thyroflow.tasks.images.dicom_values import (
    functional_group,
    items,
    number,
    numbers,
    read_header,
    text,
    whole,
)
from thyroflow.tasks.images.picture_volumes import is_volume, read_planes
from thyroflow.tasks.images.pictures import Rgb, to_rgb, white_level
from thyroflow.tasks.images.ultrasound import CalibratedRegion, Scan

MAX_PIXELS = 25_000_000
MAX_FRAMES = 10_000
_MODALITIES = ("US", "OT", "SC", "")
_TWO_DIMENSIONAL = 1
_CENTIMETRES = 3
_PLACEHOLDERS_MM = (1, 25.4 / 72, 25.4 / 96)
"""What converters write for a picture that has no scale: 1, or a screen's DPI."""


def read_scan(path: Path, frame: float | None = None) -> Scan:
    """A cine loop needs `frame`, which counts from 1 as in a viewer."""
    if path.is_dir():
        raise CaseError(f"{path.name} is a folder. Name the one file that shows the nodule.")
    with about(path):
        # Exports from an archive often have no suffix, and old files no preamble.
        if is_dicom(path) or path.suffix.lower() == ".dcm":
            return _read_dicom(path, frame)
    if is_volume(path):
        planes, spacing = read_planes(path)
        with about(path):
            return _scan(path, _from_volume(planes[_frame_index(frame, len(planes))]), spacing)
    found = pictures.describe(path)
    with about(path):
        index = _frame_index(frame, found.frames)
    x_um, y_um = found.calibration or (0, 0)
    pixels = pictures.read_picture(path, background=0, frame=index)
    return _scan(path, pixels, (y_um / 1000, x_um / 1000))


def _scan(path: Path, pixels: Rgb, spacing: tuple[float, float]) -> Scan:
    """`spacing` is (y, x) in mm, or 0."""
    height, width = spacing
    scan = Scan(path.name, pixels, path=path)
    if min(spacing) <= 0:
        return scan
    placeholder = any(math.isclose(width, mm, rel_tol=1e-4) for mm in _PLACEHOLDERS_MM)
    return replace(scan, aspect=height / width, pixel_mm=None if placeholder else spacing)


def _frame_index(frame: float | None, frames: int) -> int:
    """The user's frame, checked and counted from 0."""
    if frame is None and frames > 1:
        raise CaseError(f"is a cine loop of {frames} frames. Choose one in a frame column.")
    if frame is not None and not (1 <= frame <= frames and frame == int(frame)):
        raise CaseError(f"has no frame {frame:g}. Give a whole number from 1 to {frames}.")
    return int(frame or 1) - 1


def _from_volume(samples: NDArray[Any]) -> Rgb:
    _check_size(samples.shape[0] * samples.shape[1])
    if samples.shape[2] not in (1, 3):
        raise CaseError(f"has {samples.shape[2]} values per pixel. Save it in grey or RGB.")
    if not 0 <= samples.min() <= samples.max() < 2**16:
        raise CaseError(
            f"holds values from {samples.min():.6g} to {samples.max():.6g}, which are not grey "
            "levels. Name the ultrasound picture as it was exported."
        )
    return to_rgb(samples)


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise CaseError(
            f"has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}. Export it smaller."
        )


def _read_dicom(path: Path, frame: float | None) -> Scan:
    with decoding(
        "cannot be read as a DICOM image: it is truncated, damaged or holds no picture. "
        "Export it again as a still."
    ):
        header = read_header(path)
        if (modality := text(header, "Modality")) not in _MODALITIES:
            raise CaseError(f"has modality {modality}, not US. Name the ultrasound image.")
        # Compressed pixels that are cut short are dropped here; a decoder would pad them.
        if "PixelData" not in header:
            raise DamageError
        encoding = Encoding.of(header)
        _check_size(math.prod(encoding.shape))
        if encoding.frames > MAX_FRAMES:
            raise CaseError(
                f"has {encoding.frames:,} frames, and the limit is {MAX_FRAMES:,}. "
                "Export one frame."
            )
        index = _frame_index(frame, encoding.frames)
        pixels = _as_shown(encoding.stored_frame(path, index), header, index)
        spacing = numbers(functional_group(header, index, "PixelMeasuresSequence"), "PixelSpacing")
        scan = _scan(path, pixels, (spacing[0], spacing[1]) if len(spacing) == 2 else (0, 0))
        scan = replace(scan, regions=_regions(header))
        return replace(scan, aspect=_aspect(scan, header))


def _aspect(scan: Scan, header: Dataset) -> float:
    """From what gives the scale, so that the two agree."""
    ratios = [region.pixel_mm[0] / region.pixel_mm[1] for region in scan.regions]
    if ratios and not scan.is_resized and max(ratios) < 1.01 * min(ratios):
        return ratios[0]
    stated = numbers(header, "PixelAspectRatio")
    if scan.pixel_mm is None and len(stated) == 2 and stated.min() > 0:
        return float(stated[0] / stated[1])
    return scan.aspect


def _as_shown(samples: NDArray[Any], header: Dataset, index: int) -> Rgb:
    photometric = text(header, "PhotometricInterpretation")
    if photometric == "PALETTE COLOR" and samples.ndim == 2:
        colours = apply_color_lut(samples, header)[..., :3]
        # Palettes of 16 bits hold the shade in their upper byte, or in the lower one alone.
        return to_rgb((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))
    bits = min(max(whole(header, "BitsStored"), 1), 16)
    shown = _windowed(samples, header, index) if bits > 8 and samples.ndim == 2 else None
    if shown is None:
        # 16 is often only the size of the container.
        shown = to_rgb(samples, white=white_level(samples) if bits == 16 else 2**bits - 1)
    return 255 - shown if photometric == "MONOCHROME1" else shown


def _windowed(samples: NDArray[Any], header: Dataset, index: int) -> Rgb | None:
    """None without a window, or with one that was left over from other data."""
    stated = functional_group(header, index, "FrameVOILUTSequence")
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 8, 0
    window.WindowCenter = number(stated, "WindowCenter", 0)
    window.WindowWidth = number(stated, "WindowWidth", 0)
    window.VOILUTFunction = text(stated, "VOILUTFunction") or "LINEAR"
    if window.WindowWidth <= 1:
        return None
    scale = functional_group(header, index, "PixelValueTransformationSequence")
    values = samples * number(scale, "RescaleSlope", 1) + number(scale, "RescaleIntercept", 0)
    shown = np.rint(apply_windowing(values, window)).astype(np.uint8)
    # The commonest value is the screen's background.
    levels, counts = np.unique(samples, return_counts=True)
    echoes = shown[samples != levels[counts.argmax()]]
    fits = echoes.size and np.ptp(shown) >= 32 and np.isin(echoes, (0, 255)).mean() < 0.5
    return to_rgb(shown) if fits else None


def _regions(header: Dataset) -> tuple[CalibratedRegion, ...]:
    """Traces and M-mode strips are regions too, but not pictures of tissue."""
    return tuple(
        CalibratedRegion(
            whole(item, "RegionLocationMinX0"),
            whole(item, "RegionLocationMinY0"),
            whole(item, "RegionLocationMaxX1"),
            whole(item, "RegionLocationMaxY1"),
            (10 * abs(number(item, "PhysicalDeltaY")), 10 * abs(number(item, "PhysicalDeltaX"))),
        )
        for item in items(header, "SequenceOfUltrasoundRegions")
        if item.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and item.get("PhysicalUnitsXDirection") == _CENTIMETRES
        and item.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and number(item, "PhysicalDeltaX", 0)
        and number(item, "PhysicalDeltaY", 0)
    )
