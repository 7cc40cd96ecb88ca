"""NIfTI-1 and NIfTI-2 files.

SimpleITK is not used here: it reads NaN as 0 and fills a truncated file with zeros, both in
silence, and it takes as long to open a small file as all its features take to compute.
"""

import gzip
import io
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.volume import Box, Floats, Volume, check_voxels, rescale

_GZIP = b"\x1f\x8b"

# By the header's length: where each group of fields starts, and its format.
_LAYOUTS = {
    348: ((40, "8h"), (70, "h"), (76, "4f"), (108, "3f"), (123, "B"), (252, "2h"), (256, "18f")),
    540: ((16, "8q"), (12, "h"), (104, "4d"), (168, "q2d"), (500, "i"), (344, "2i"), (352, "18d")),
}
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8"}
_TYPES |= {256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MAX_HEADER_BYTES = 2**26
_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
_DAMAGED = "is damaged or cut short. Copy it again."


@dataclass(frozen=True)
class _Scaled:
    stored: NDArray[Any]
    slope: float
    intercept: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return rescale(self.stored[box], self.slope, self.intercept)


def other_half(path: Path) -> Path | None:
    """The `.img` file of a `.hdr` file, and the reverse."""
    bare = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    suffix = {".hdr": ".img", ".img": ".hdr", ".HDR": ".IMG", ".IMG": ".HDR"}.get(bare.suffix)
    if suffix is None:
        return None
    plain = bare.with_suffix(suffix)
    packed = plain.with_name(f"{plain.name}.gz")
    alike, unlike = (plain, packed) if bare == path else (packed, plain)
    return unlike if unlike.exists() and not alike.exists() else alike


def read_nifti(path: Path) -> Volume:
    header_path = data_path = path
    if other := other_half(path):
        if not other.is_file():
            raise CaseError(f"needs {other.name} beside it. Copy both files.")
        header_path, data_path = sorted((path, other), key=lambda half: half.name.lower())
    header = _opening(header_path)
    endian, length = _kind(header)
    dims, (code,), pixdim, (offset, slope, intercept), (units,), codes, forms = (
        struct.unpack_from(endian + form, header, start) for start, form in _LAYOUTS[length]
    )
    if not (1 <= dims[0] <= 7 and 0 <= offset <= _MAX_HEADER_BYTES):
        raise CaseError(_DAMAGED)
    sizes = (*dims[1 : dims[0] + 1], 1, 1)
    if (volumes := math.prod(sizes[3:])) != 1:
        raise CaseError(f"holds {volumes} volumes. Save each one in its own file.")
    if code not in _TYPES:
        raise CaseError("holds colours or complex numbers. Export the scan's own values.")
    shape = sizes[2::-1]
    check_voxels(shape)
    magic = header[344:346] if length == 348 else header[4:6]
    if magic not in (b"n+", b"ni") or max(codes) <= 0:
        raise CaseError(
            "does not say where the patient's left and head are. "
            "Convert it again from DICOM, to NIfTI with a qform or an sform."
        )
    origin, axes = _geometry(pixdim, forms, by_matrix=codes[1] > 0)
    to_mm = _RAS_TO_LPS * _MM_PER_UNIT.get(units & 7, 1.0)

    dtype = np.dtype(endian + _TYPES[code])
    start = int(offset) if other else max(int(offset), length + 4)
    content = _content(data_path, start + math.prod(shape) * dtype.itemsize)
    stored = np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape)
    if slope == 0 or not math.isfinite(slope + intercept):
        slope, intercept = 1.0, 0.0
    elif length == 348:
        # The shortest decimals that give these float32s, so that a slope of 0.1 is 0.1.
        slope, intercept = (float(str(np.float32(number))) for number in (slope, intercept))
    return Volume.of(_Scaled(stored, slope, intercept), origin * to_mm, axes[::-1] * to_mm)


def _kind(header: bytes) -> tuple[str, int]:
    for endian in "<>":
        (length,) = struct.unpack_from(f"{endian}i", header.ljust(4))
        if length in _LAYOUTS:
            if len(header) < length:
                raise CaseError(_DAMAGED)
            return endian, length
    raise CaseError("is not NIfTI, NRRD, MetaImage or DICOM. Export it in one of those formats.")


def _geometry(
    pixdim: tuple[float, ...], forms: tuple[float, ...], by_matrix: bool
) -> tuple[Floats, Floats]:
    """The origin and the steps along x, y and z, in RAS."""
    stated = np.abs(pixdim[1:])
    if by_matrix:
        matrix = np.array(forms[6:]).reshape(3, 4).T
        lengths = np.sqrt((matrix[:3] ** 2).sum(axis=1))
        # An oblique matrix holds the spacing less exactly than pixdim does.
        agree = np.abs(stated - lengths) < 1e-5 * lengths
        exact = np.divide(stated, lengths, out=np.ones(3), where=agree)
        return matrix[3], matrix[:3] * exact[:, None]
    b, c, d = forms[:3]
    rest = 1 - b * b - c * c - d * d
    a = math.sqrt(rest) if rest > 1e-7 else 0.0
    turned = np.array(
        [
            [a * a + b * b - c * c - d * d, 2 * (b * c + a * d), 2 * (b * d - a * c)],
            [2 * (b * c - a * d), a * a + c * c - b * b - d * d, 2 * (c * d + a * b)],
            [2 * (b * d + a * c), 2 * (c * d - a * b), a * a + d * d - b * b - c * c],
        ]
    ) / (a * a + b * b + c * c + d * d)
    stated[2] *= -1 if pixdim[0] < 0 else 1
    return np.array(forms[3:6]), turned * stated[:, None]


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(8192)
    if not start.startswith(_GZIP):
        return start
    try:
        return zlib.decompressobj(wbits=31).decompress(start, max(_LAYOUTS))
    except zlib.error:
        raise CaseError(_DAMAGED) from None


def _content(path: Path, size: int) -> bytes:
    """At least the first `size` bytes of a file that may be compressed, and never many more."""
    with path.open("rb") as file:
        content = file.read(min(path.stat().st_size, size + size // 8 + 2**16))
    if content.startswith(_GZIP) and (other_half(path) is None or path.suffix.lower() == ".gz"):
        content = _inflate(content, size)
    if len(content) < size:
        raise CaseError(_DAMAGED)
    return content


def _inflate(packed: bytes, size: int) -> bytes:
    """The start of a gzip stream that should hold `size` bytes."""
    try:
        content = bytes(imagecodecs.gzip_decode(packed, out=size))
        if len(content) == size:
            return content
    except imagecodecs.GzipError:
        pass
    # The fast decoder takes only one member of just that size; parallel compressors write many.
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(size + 2**16)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise CaseError(_DAMAGED) from None
