"""A stand-in for a file in S3 and its neighbours, with only their headers downloaded.

It is enough for an extractor to name the file's companions.
"""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from thyroflow.infra.storage import mirror, s3

_TEXT_BYTES = 2**20


@contextmanager
def stand_in(blob: s3.Blob) -> Iterator[Path]:
    with mirror.scratch() as folder:

        def add(blob: s3.Blob) -> Path:
            path = folder / posixpath.basename(blob.address)
            path.hardlink_to(mirror.header(blob, _read_header))
            return path

        path = add(blob)
        for neighbour in _neighbours(blob, path):
            add(neighbour)
        # An MRXS slide keeps its pixels in a folder of its own name.
        if path.suffix and s3.starting_with(blob.address.removesuffix(path.suffix) + "/"):
            path.with_suffix("").mkdir(exist_ok=True)
        yield path


def _neighbours(blob: s3.Blob, header: Path) -> list[s3.Blob]:
    if header.name.lower().endswith((".ome.tif", ".ome.tiff")):
        return [each for each in s3.beside(blob) if each.address.lower().endswith(".ome")]
    # Only its header says which slide a DICOM file is a level of.
    return s3.beside(blob) if _is_dicom_slide(header) else []


def _is_dicom_slide(header: Path) -> bool:
    import pydicom
    from pydicom.misc import is_dicom

    tag = "TotalPixelMatrixRows"
    return is_dicom(header) and tag in pydicom.dcmread(
        header, stop_before_pixels=True, specific_tags=[tag]
    )


def _read_header(file: BufferedReader) -> None:
    import pydicom
    import tifffile

    start = file.peek()
    if b"\0" not in start:
        file.read(_TEXT_BYTES)
    file.seek(0)
    if start[128:132] == b"DICM":
        pydicom.dcmread(file, stop_before_pixels=True)
    elif start[:2] in (b"II", b"MM"):
        with tifffile.TiffFile(file, name="header") as tiff:
            _ = tiff.pages.first.description
