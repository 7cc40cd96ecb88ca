"""Telling DICOM files from others, without the cost of importing pydicom."""

import os
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError

MAX_FILES = 20_000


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
