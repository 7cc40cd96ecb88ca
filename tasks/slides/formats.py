"""Which reader opens a file, and which files make up a case's image."""

from contextlib import ExitStack, suppress
from pathlib import Path

import openslide

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import decoding
from thyroflow.tasks.images.pictures import SUFFIXES, TIFF_SIGNATURES
from thyroflow.tasks.slides import ome
from thyroflow.tasks.slides.dicom import DicomPyramid, not_a_slide, series_of
from thyroflow.tasks.slides.photograph import Photograph
from thyroflow.tasks.slides.pyramid import UNREADABLE, Pyramid
from thyroflow.tasks.slides.tiff import TiffPyramid
from thyroflow.tasks.slides.vendor import VendorPyramid

MAX_PICTURES = 2_000
_SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".btf", ".scn", ".bif", ".vms")


def open_pyramid(path: Path) -> Pyramid:
    with decoding(UNREADABLE, path.name):
        # A DICOM slide may begin with a TIFF header too.
        if _is_dicom(path):
            if series_of(path) is None:
                raise not_a_slide(path)
            return DicomPyramid(path, companions_of(path))
        if openslide.OpenSlide.detect_format(path) not in (None, "aperio", "generic-tiff"):
            return VendorPyramid(path)
        if _is_tiff(path):
            return _open_tiff(path)
    if path.suffix.lower() == ".mrxs":
        raise CaseError(
            f"{path.name} lacks a file that belongs with it. Copy its folder {path.stem} too."
        )
    return Photograph(path)


def _open_tiff(path: Path) -> Pyramid:
    with ExitStack() as stack:
        tiff = stack.enter_context(ome.open_tiff(path))
        if tiff.is_ndpi:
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
    found: list[Path] = []
    taken: set[Path] = set()
    for file in files:
        if file.suffix.lower() in SUFFIXES + _SLIDE_SUFFIXES and file not in taken:
            found.append(file)
            others = ome.other_files(file) if _is_tiff(file) else []
            # The file that holds a set's description may have a picture of its own.
            taken.update(other for other in others if file in ome.other_files(other))
    rest = (file for file in files if file not in taken and file not in found)
    by_series = {series_of(file): file for file in rest if _is_dicom(file)}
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
    """An MRXS file's folder, or the other files of a DICOM slide or an OME-TIFF."""
    if path.suffix.lower() == ".mrxs":
        return [folder] if (folder := path.with_suffix("")).is_dir() else []
    if series := _series(path):
        return [f for f in _visible_files(path.parent) if f != path and _series(f) == series]
    return ome.other_files(path) if path.is_file() and _is_tiff(path) else []


def _series(path: Path) -> str | None:
    """None too for a file that cannot be read, which may well be another case's."""
    with suppress(CaseError, PermissionError):
        return series_of(path) if path.is_file() and _is_dicom(path) else None
    return None


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # One that ends within its preamble is known only by its name.
    return start[128:] == b"DICM" or (len(start) < 132 and path.suffix.lower() == ".dcm")


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def _visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
