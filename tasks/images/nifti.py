"""NIfTI-1 and NIfTI-2 files, through nibabel.

A file is decompressed here first, as nibabel stops short of the checksum and so misses a corrupt
gzip. SimpleITK reads NaN as 0 and fills a truncated file with zeros, both in silence.
"""

import gzip
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import DamageError, decoding
from thyroflow.tasks.images.volume import Box, Floats, Volume, check_voxels, rescale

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


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz")) or other_half(path) is not None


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
    voxels, affine = load(path)
    if affine is None:
        raise CaseError(
            "does not say where the patient's left and head are. "
            "Convert it again from DICOM, to NIfTI with a qform or an sform."
        )
    return Volume.of(voxels, affine[:, 3], affine[:, 2::-1].T)


def load(path: Path) -> tuple[_Scaled, Floats | None]:
    """The (z, y, x) voxels, and the 3 × 4 affine from (x, y, z) to LPS in mm if there is one."""
    header_path = data_path = path
    if other := other_half(path):
        if not other.is_file():
            raise CaseError(f"needs {other.name} beside it. Copy both files.")
        header_path, data_path = sorted((path, other), key=lambda half: half.name.lower())
    with decoding(_DAMAGED):
        header = _header(bytes(_decompressed(header_path, Nifti2Header.sizeof_hdr)))
        return _voxels(header, data_path, is_pair=other is not None), _affine(header)


def _decompressed(path: Path, most: int) -> bytearray:
    with path.open("rb") as file:
        # The bare voxels of an .img file may begin like gzip.
        packed = file.peek().startswith(b"\x1f\x8b") and path.suffix.lower() != ".img"
        stream = gzip.GzipFile(fileobj=file) if packed else file
        # In pieces, since one read allocates all that a damaged header asks for.
        content = bytearray()
        while piece := stream.read(min(2**24, most - len(content))):
            content += piece
        return content


def _header(start: bytes) -> Any:
    for kind in (Nifti1Header, Nifti2Header):
        if kind.sizeof_hdr in (int.from_bytes(start[:4], order) for order in ("little", "big")):
            if len(start) < kind.sizeof_hdr:
                raise DamageError
            # nibabel's checks would repair a header by guessing, as with a spacing of 0.
            return kind(start[: kind.sizeof_hdr], check=False)
    raise CaseError("is not NIfTI, NRRD, MetaImage or DICOM. Export it in one of those formats.")


def _voxels(header: Any, path: Path, is_pair: bool) -> _Scaled:
    if not (1 <= header["dim"][0] <= 7 and 0 <= header["vox_offset"] <= _MAX_HEADER_BYTES):
        raise DamageError
    sizes, dtype = (*header.get_data_shape(), 1, 1), header.get_data_dtype()
    if (volumes := math.prod(sizes[3:])) != 1:
        raise CaseError(f"holds {volumes} volumes. Save each one in its own file.")
    if dtype.kind not in "iuf":
        raise CaseError("holds colours or complex numbers. Export the scan's own values.")
    check_voxels(shape := sizes[2::-1])
    start = max(header.get_data_offset(), 0 if is_pair else header.single_vox_offset)
    # Asking for more than the voxels makes gzip reach its checksum.
    end = start + math.prod(shape) * dtype.itemsize
    content = _decompressed(path, end + 2**16)
    if len(content) < end:
        raise DamageError
    stored = np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape)
    # The shortest decimals that give the header's floats, so that a slope of 0.1 is 0.1.
    slope, intercept = (float(str(header[key])) for key in ("scl_slope", "scl_inter"))
    is_scaled = slope != 0 and math.isfinite(slope + intercept)
    return _Scaled(stored, slope, intercept) if is_scaled else _Scaled(stored, 1.0, 0.0)


def _affine(header: Any) -> Floats | None:
    is_analyze = header["magic"].item()[:2] not in (b"n+", b"ni")
    if is_analyze or max(header["qform_code"], header["sform_code"]) <= 0:
        return None
    stated = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *stated]
    affine: Floats = header.get_best_affine()[:3]
    # An oblique matrix holds the spacing less exactly than pixdim does.
    lengths = np.linalg.norm(affine[:, :3], axis=0)
    agree = np.abs(stated - lengths) < 1e-5 * lengths
    affine[:, :3] *= np.divide(stated, lengths, out=np.ones(3), where=agree)
    affine *= _RAS_TO_LPS[:, None] * _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine
