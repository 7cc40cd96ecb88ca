"""Which reader opens a file, and which files make up a case's image."""

import struct
from contextlib import ExitStack
from pathlib import Path

import openslide
from pydicom.misc import is_dicom
from tifffile import COMPRESSION, TiffFile

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import SUFFIXES, is_machine_fault
from thyroflow.tasks.slides.dicom import open_dicom, series_of
from thyroflow.tasks.slides.photograph import Photograph
from thyroflow.tasks.slides.pyramid import Pyramid, unreadable
from thyroflow.tasks.slides.tiff import TiffPyramid
from thyroflow.tasks.slides.vendor import VendorPyramid

MAX_PICTURES = 2_000
_SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".btf", ".scn", ".bif", ".vms")
_DAMAGE = (OSError, EOFError, ValueError, LookupError, SyntaxError, RuntimeError, struct.error)


def open_pyramid(path: Path) -> Pyramid:
    try:
        with path.open("rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
        # A DICOM slide may begin with a TIFF header too.
        if is_dicom(path):
            return open_dicom([path, *companions_of(path)])
        vendor = openslide.OpenSlide.detect_format(path)
        if vendor not in (None, "aperio", "generic-tiff"):
            return VendorPyramid(path)
        if is_tiff:
            return _open_tiff(path)
        if path.suffix.lower() in _SLIDE_SUFFIXES:
            raise unreadable(path)
        return Photograph(path)
    except _DAMAGE as error:
        if is_machine_fault(error):
            raise
        raise unreadable(path) from error


def _open_tiff(path: Path) -> Pyramid:
    with ExitStack() as stack:
        tiff = stack.enter_context(TiffFile(path))
        first = tiff.pages.first
        # OpenSlide knows the colours of Aperio's YCbCr JPEG 2000, and the ways of NDPI.
        if tiff.is_ndpi or first.compression == COMPRESSION.APERIO_JP2000_YCBC:
            return VendorPyramid(path)
        if not (tiff.is_ome or any(series.keyframe.is_tiled for series in tiff.series)):
            return Photograph(path)
        pyramid = TiffPyramid(path, tiff)
        stack.pop_all()
        return pyramid


def pictures_in(path: Path) -> list[Path]:
    """The file itself, or a folder's photographs and slides by name: one file for each."""
    if not path.is_dir():
        return [path]
    files = _visible_files(path)
    found = [file for file in files if file.suffix.lower() in SUFFIXES + _SLIDE_SUFFIXES]
    others = set(files) - set(found)
    by_series = {series_of(file): file for file in sorted(others)}
    found += [file for series, file in by_series.items() if series]
    if not found:
        raise CaseError(
            f"The folder {path.name} holds no slide and no PNG, JPEG, BMP or TIFF photograph. "
            "Name the folder that holds them."
        )
    if len(found) > MAX_PICTURES:
        raise CaseError(
            f"The folder {path.name} holds {len(found):,} pictures, and the limit is "
            f"{MAX_PICTURES:,}. Give each case a folder of its own."
        )
    return found


def companions_of(path: Path) -> list[Path]:
    """An MRXS file's folder, or the other levels of a DICOM slide."""
    if path.suffix.lower() == ".mrxs":
        return [folder] if (folder := path.with_suffix("")).is_dir() else []
    series = series_of(path) if path.is_file() else None
    if not series:
        return []
    return [f for f in _visible_files(path.parent) if f != path and series_of(f) == series]


def _visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
