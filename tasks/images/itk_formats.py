"""NRRD and MetaImage files, whose voxels SimpleITK reads."""

import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import decoding
from thyroflow.tasks.images.volume import Box, Volume, check_voxels

_NRRD, _META = (".nrrd", ".nhdr"), (".mha", ".mhd")
_MAX_HEADER_BYTES = 2**20
_NRRD_END = re.compile(rb"\r?\n\r?\n")
_META_END = re.compile(rb"^[ \t]*ElementDataFile[ \t]*[=:][^\n]*", re.MULTILINE)
_FIELD = re.compile(r"^([^#:=\n]+)(:=|:|=)(.*)", re.MULTILINE)
_OVERLONG = re.compile(rb"(?:^|\r)(?!#|content: |[^:\r\n]*:=)[^\r\n]{800}", re.MULTILINE)
"""An NRRD line that overruns ITK's buffer when an error quotes it."""
_DAMAGED = "is damaged or cut short. Copy it again."


def is_itk_format(path: Path) -> bool:
    return path.suffix.lower() in _NRRD + _META


def _header(path: Path) -> bytes:
    """Empty if it has no end."""
    with path.open("rb") as file:
        start = file.read(_MAX_HEADER_BYTES)
    end = (_NRRD_END if path.suffix.lower() in _NRRD else _META_END).search(start)
    if end is None and len(start) == _MAX_HEADER_BYTES:
        return b""
    return start[: end.end() if end else None]


def header_fields(path: Path) -> Mapping[str, str]:
    """The text header's fields, by their names in lower case without spaces."""
    fields = _FIELD.findall(_header(path).decode(errors="replace"))
    # A program's own `key:=value` pairs come first, so that none hides a field of the format.
    fields.sort(key=lambda field: field[1] != ":=")
    return {"".join(name.lower().split()): value.strip() for name, _, value in fields}


def data_file(path: Path, fields: Mapping[str, str]) -> Path | None:
    """The file that holds a detached header's voxels."""
    if path.suffix.lower() in _NRRD:
        return path.parent / fields["datafile"] if "datafile" in fields else None
    name = fields.get("elementdatafile", "LOCAL")
    return None if name.upper() == "LOCAL" else path.parent / name


@dataclass(frozen=True)
class _Layer:
    """A view into a SimpleITK image's memory, which lasts only as long as the image."""

    image: Any
    view: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return np.asarray(_Owned(self.image, self.view[box].__array_interface__))


@dataclass(frozen=True)
class _Owned:
    image: Any
    __array_interface__: Mapping[str, Any]


def read_image(path: Path, dimensions: tuple[int, ...] = (3,)) -> Any:
    """A SimpleITK image of real numbers, with its spacing in mm."""
    import SimpleITK

    fields = header_fields(path)
    nrrd = path.suffix.lower() in _NRRD
    _check_header(path, fields, nrrd)
    if (data := data_file(path, fields)) and not os.path.isfile(data):  # noqa: PTH113
        raise CaseError(f"needs {data.name} beside it, as one file. Copy both files.")
    if nrrd and fields.get("encoding", "").lower() in ("bz2", "bzip2"):
        raise CaseError("is compressed with bzip2, which is not supported. Save it with gzip.")
    if units := set(re.findall(r"\w+", fields.get("spaceunits", ""))) - {"mm"}:
        # SimpleITK takes every unit for mm.
        raise CaseError(f"measures space in {min(units)}. Save it in mm.")
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    with decoding(_DAMAGED):
        reader.ReadImageInformation()
        if reader.GetDimension() not in dimensions:
            raise CaseError(f"has {reader.GetDimension()} dimensions. Save it as one 3D volume.")
        check_voxels((*reader.GetSize(), reader.GetNumberOfComponents()))
        if not nrrd and fields.get("compresseddata", "").lower().startswith(("t", "1")):
            _check_stream(path, data, fields.get("compresseddatasize", "0"))
        try:
            image = reader.Execute()
        except RuntimeError as error:
            if re.search("allocate|bad_alloc", str(error)):
                raise MemoryError from None
            raise
    if "complex" in image.GetPixelIDTypeAsString():
        raise CaseError("holds complex numbers. Export the scan's own values.")
    return image


def read_layers(path: Path) -> list[Volume]:
    """One volume, or several where 3D Slicer has saved a layer for each segment."""
    import SimpleITK

    image, fields = read_image(path), header_fields(path)
    layers = image.GetNumberOfComponentsPerPixel()
    if layers > 1 and not any(name.startswith("segment0_") for name in fields):
        raise CaseError(f"has {layers} values per voxel. Export the scan's own values.")
    # SimpleITK takes a missing spacing for 1 mm.
    if not fields.keys() & {"spacedirections", "elementspacing", "elementsize"}:
        raise CaseError(
            "does not state its voxels' spacing and directions. Convert it again from DICOM."
        )
    view = SimpleITK.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], layers)
    axes = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
    origin = np.array(image.GetOrigin())
    return [Volume.of(_Layer(image, view[..., layer]), origin, axes) for layer in range(layers)]


def _check_header(path: Path, fields: Mapping[str, str], nrrd: bool) -> None:
    """Refuses the kinds of damage on which ITK ends the process."""
    if nrrd:
        sound = bool(fields) and not _OVERLONG.search(_header(path))
    else:
        sound = fields.get("ndims") in list("123456789")
    if not sound:
        raise CaseError(_DAMAGED)


def _check_stream(header: Path, data: Path | None, stated_size: str) -> None:
    """SimpleITK allocates the stated size, and returns whatever a damaged stream inflates to."""
    if not re.fullmatch(r"[0-9]{1,15}", stated_size) or (
        int(stated_size) > (data or header).stat().st_size
    ):
        raise CaseError(_DAMAGED)
    stream = zlib.decompressobj(wbits=47)
    with (data or header).open("rb") as file:
        if data is None and (end := _META_END.search(file.read(_MAX_HEADER_BYTES))):
            file.seek(end.end() + 1)
        with suppress(zlib.error):
            while not stream.eof and (chunk := file.read(2**16)):
                stream.decompress(chunk)
    if not stream.eof:
        raise CaseError(_DAMAGED)
