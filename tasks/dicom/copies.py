"""The copy of a DICOM file that is scored: the same bytes whatever its transfer syntax was.

It has the pixels, decoded, and of the header only what they are read with, so no name and no ID
of the patient. A name that is burnt into the pixels stays.
"""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.datadict import keyword_for_tag
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ImplicitVRLittleEndian

from thyroflow.tasks.images.decoding import DamageError
from thyroflow.tasks.images.dicom_pixels import Encoding
from thyroflow.tasks.images.volume import check_voxels

_GROUPS = 0x0028, 0x0062, 0x3006, 0x5200
"""Of pixels, segmentations, structure sets, and the frames of one file."""
_KEPT = {
    "FrameOfReferenceUID",
    "ImageOrientationPatient",
    "ImagePositionPatient",
    "ImageType",
    "ManufacturerModelName",
    "Modality",
    "ReferencedSeriesSequence",
    "SOPClassUID",
    "SOPInstanceUID",
    "SequenceOfUltrasoundRegions",
    "SeriesInstanceUID",
    "SliceThickness",
    "SpacingBetweenSlices",
}
_DROPPED = ("Lossy", "Smallest", "Largest", "PlanarConfiguration", "Burned")
"""What transcoding may add or change."""
_UNDEFINED_LENGTH = 0xFFFFFFFF
_IMPLEMENTATION = UID("2.25.137981862436419507204718356392014557871")


def copy_of(header: Dataset, path: Path) -> bytes:
    """`header` is what `read_header` gave for `path`."""
    _require_whole(header, path)
    copy, swapped = Dataset(), not header.file_meta.TransferSyntaxUID.is_little_endian
    for tag in header.keys():  # noqa: SIM118  Its elements would each be parsed.
        if tag.group in _GROUPS or keyword_for_tag(tag) in _KEPT:
            _add(copy, header[tag], swapped)
    copy.SpecificCharacterSet = "ISO_IR 192"
    if header.get("Modality") != "RTSTRUCT":
        if "PixelData" not in header:
            raise DamageError
        encoding = Encoding.of(header)
        check_voxels((encoding.frames, *encoding.shape))
        _set_pixels(
            copy, np.stack([encoding.stored_frame(path, n) for n in range(encoding.frames)])
        )
    copy.file_meta = FileMetaDataset()
    copy.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    # Otherwise these would change with pydicom's release, and the digest with them.
    copy.file_meta.ImplementationClassUID = _IMPLEMENTATION
    copy.file_meta.ImplementationVersionName = "THYROFLOW"
    content = BytesIO()
    copy.save_as(content, enforce_file_format=True)
    return content.getvalue()


def _require_whole(header: Dataset, path: Path) -> None:
    """pydicom reads as much of a sequence as a truncated file holds, and a copy would hide it."""
    last: Any = header.get_item(max(header.keys()), keep_deferred=True)
    measured = last.is_raw and last.length != _UNDEFINED_LENGTH and not header.buffer
    if measured and last.value_tell + last.length > path.stat().st_size:
        raise DamageError


def _add(copy: Dataset, element: DataElement, swapped: bool) -> None:
    if element.is_private or element.VR == "PN" or not element.tag.element:
        return
    if element.keyword.startswith(_DROPPED) or (element.is_empty and element.VR != "SQ"):
        return
    value = element.value
    if element.VR == "SQ":
        value = [Dataset() for _ in element.value]
        for item, original in zip(value, element.value, strict=True):
            for inner in original:
                _add(item, inner, swapped)
    elif element.VR == "OW" and swapped:
        value = np.frombuffer(value, ">u2").astype("<u2").tobytes()
    copy.add_new(element.tag, element.VR, value)


def _set_pixels(copy: Dataset, frames: NDArray[Any]) -> None:
    """(frame, y, x), or with RGB last."""
    if frames.ndim == 4:
        copy.PhotometricInterpretation, copy.PlanarConfiguration = "RGB", 0
    if copy.BitsAllocated == 1:
        copy.BitsStored, copy.HighBit = 8, 7
    copy.BitsAllocated, copy.NumberOfFrames = 8 * frames.itemsize, len(frames)
    content = frames.astype(frames.dtype.newbyteorder("<")).tobytes()
    copy.add_new("PixelData", "OW", content + bytes(len(content) % 2))
