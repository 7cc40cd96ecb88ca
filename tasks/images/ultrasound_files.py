"""Reading an ultrasound picture, or a DICOM frame in any encoding, as a viewer shows it."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.pixels.processing import apply_color_lut
from pydicom.uid import ImplicitVRLittleEndian

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.dicom_files import is_dicom
from thyroflow.tasks.images.dicom_frames import parsing, pixel_array
from thyroflow.tasks.images.pictures import SUFFIXES, Rgb, count_frames, read_picture, to_rgb
from thyroflow.tasks.images.ultrasound import CalibratedRegion, Scan

MAX_PIXELS = 25_000_000
MAX_FRAMES = 10_000
_STILLS = (".jpg", ".jpeg", ".png", ".bmp")
_MODALITIES = ("US", "OT", "SC", "")
_TWO_DIMENSIONAL = 1
_CENTIMETRES = 3


def read_scan(path: Path, frame: float | None = None) -> Scan:
    """A cine loop needs `frame`, which counts from 1 as in a viewer."""
    if path.is_dir():
        raise CaseError(f"{path.name} is a folder. Name the one file that shows the nodule.")
    if _is_dicom(path):
        return _read_dicom(path, frame)
    frames = 1 if path.suffix.lower() in _STILLS else count_frames(path)
    index = _frame_index(path.name, frame, frames) if frames > 1 or frame is not None else None
    return Scan(path.name, read_picture(path, background=0, frame=index))


def _frame_index(name: str, frame: float | None, frames: int) -> int:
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


def _read_dicom(path: Path, frame: float | None) -> Scan:
    with parsing(
        f"{path.name} cannot be read as a DICOM image: it is truncated, damaged, a video or "
        "holds no picture. Export it again as a still."
    ):
        header = pydicom.dcmread(path, defer_size=4096, force=True)
        # Compressed pixels that are cut short are dropped here; a decoder would pad them.
        if "PixelData" not in header:
            raise EOFError
        index = _frame_index(path.name, frame, _checked_frames(path.name, header))
        pixels = _as_shown(_samples(path, header, index), header)
        height, width = header.get("PixelAspectRatio") or (1, 1)
        aspect = float(height / width) if height and width else 1.0
        return Scan(path.name, pixels, _regions(header), aspect)


def _checked_frames(name: str, header: pydicom.Dataset) -> int:
    if (modality := header.get("Modality") or "") not in _MODALITIES:
        raise CaseError(f"{name} has modality {modality}, not US. Name the ultrasound image.")
    if (pixels := header.Rows * header.Columns) > MAX_PIXELS:
        raise CaseError(
            f"{name} has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}. Export it smaller."
        )
    if (frames := int(header.get("NumberOfFrames") or 1)) > MAX_FRAMES:
        raise CaseError(
            f"{name} has {frames:,} frames, and the limit is {MAX_FRAMES:,}. Export one frame."
        )
    return frames


def _samples(path: Path, header: pydicom.Dataset, index: int) -> NDArray[Any]:
    """From a path pydicom reads only the one frame, but needs a preamble and no deflation."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if getattr(header, "preamble", None) and syntax and not syntax.is_deflated:
        return pixel_array(path, index=index)
    whole = pydicom.dcmread(path, force=True)
    whole.file_meta.TransferSyntaxUID = syntax or ImplicitVRLittleEndian
    return pixel_array(whole, index=index)


def _as_shown(samples: NDArray[Any], header: pydicom.Dataset) -> Rgb:
    """pydicom has already turned YBR into RGB."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(samples, header)[..., :3]
        # Palettes of 16 bits hold the shade in their upper byte, or in the lower one alone.
        return to_rgb((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))
    white = 2**header.BitsStored - 1
    if header.PhotometricInterpretation == "MONOCHROME1":
        samples = white - samples
    return to_rgb(samples, white=white)


def _regions(header: pydicom.Dataset) -> tuple[CalibratedRegion, ...]:
    """Traces and M-mode strips are regions too, but not pictures of tissue."""
    return tuple(
        CalibratedRegion(
            item.RegionLocationMinX0,
            item.RegionLocationMinY0,
            item.RegionLocationMaxX1,
            item.RegionLocationMaxY1,
            (10 * abs(item.PhysicalDeltaY), 10 * abs(item.PhysicalDeltaX)),
        )
        for item in header.get("SequenceOfUltrasoundRegions") or ()
        if item.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and item.get("PhysicalUnitsXDirection") == _CENTIMETRES
        and item.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and item.get("PhysicalDeltaX")
        and item.get("PhysicalDeltaY")
    )
