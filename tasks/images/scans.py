"""Opens a CT scan in whichever format it comes.

A reader's `CaseError` says what is wrong without a subject, and `about` puts the file's name first.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import itk_formats, nifti
from thyroflow.tasks.images.volume import Volume

MAX_FILES = 20_000


@contextmanager
def about(column: str, path: Path) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise CaseError(f"column {column}: {path.name} {error}") from None
    except FileNotFoundError:
        raise CaseError(f"column {column}: {path.name} does not exist. Check the path.") from None


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Older planning systems leave out the preamble, and begin with an element of group 8.
    return start[128:] == b"DICM" or (start[:2] == b"\x08\x00" and start[3:4] == b"\x00")


def dicom_files(path: Path) -> list[Path]:
    """The DICOM files anywhere under a folder, or else the file itself."""
    if not path.is_dir():
        return [path]
    files = []
    for folder, _, names in os.walk(path):
        files += [Path(folder, name) for name in names]
        if len(files) > MAX_FILES:
            raise CaseError(
                f"holds at least {len(files):,} files and the limit is {MAX_FILES:,}. "
                "Give the folder of one series."
            )
    return [file for file in sorted(files) if file.is_file() and is_dicom(file)]


def companions(path: Path) -> list[Path]:
    """The other file that is read with `path`, where header and voxels are stored apart.

    It is named even where it is absent, as it is before it arrives or is downloaded.
    """
    if itk_formats.is_itk_format(path) and path.is_file():
        other = itk_formats.data_file(path, itk_formats.header_fields(path))
    else:
        other = nifti.other_half(path)
    return [other] if other else []


def read_scan(path: Path, series: str | None = None, series_column: str = "series") -> Volume:
    if path.is_dir() or is_dicom(path):
        from thyroflow.tasks.images.dicom_series import read_series

        return read_series(path, series, series_column)
    if not itk_formats.is_itk_format(path):
        return nifti.read_nifti(path)
    first, *others = itk_formats.read_layers(path)
    if others:
        raise CaseError("is a segmentation. Are image and mask swapped?")
    return first
