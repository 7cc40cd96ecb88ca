"""Turning what a file format's library raises into a case's reason, and nothing else."""

import io
import os
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thyroflow.tasks.core.case_errors import is_machine_fault
from thyroflow.tasks.core.errors import CaseError

_LIBRARIES = frozenset(
    {"PIL", "SimpleITK", "gzip", "h5py", "imagecodecs", "nibabel", "openslide", "pydicom"}
    | {"tifffile", "xml", "zlib"}
)
_LOCKED = "is locked. Allow this user to read it."


class DamageError(Exception):
    """Our own check found that a file is not what its format demands."""


class BoundedFile(io.BufferedReader):
    """Python allocates all that a read asks for, and a damaged length may ask for 4 GB."""

    def __init__(self, path: Path | str, mode: str = "rb") -> None:
        super().__init__(io.FileIO(str(path), mode))
        self._size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def blames_file(error: Exception) -> bool:
    """These libraries raise almost any type on a strange file, so it matters who raised it."""
    if isinstance(error, CaseError | MemoryError | ImportError) or is_machine_fault(error):
        return False
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    # A frame of compiled code has no module, only a source file such as imagecodecs/_png.pyx.
    places = (frame.f_globals.get("__name__") or frame.f_code.co_filename for frame in frames)
    return isinstance(error, DamageError) or any(
        re.split("[./]", place)[0] in _LIBRARIES for place in (type(error).__module__, *places)
    )


@contextmanager
def decoding(problem: str, subject: str = "") -> Iterator[None]:
    """`problem` follows `subject`, a file's name. Warnings quote a file's values, and are muted."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except PermissionError:
            raise CaseError(f"{subject} {_LOCKED}".lstrip()) from None
        except FileNotFoundError:
            raise
        except Exception as error:
            if not blames_file(error):
                raise
            raise CaseError(f"{subject} {problem}".lstrip()) from error


@contextmanager
def about(path: Path, column: str | None = None) -> Iterator[None]:
    """Puts a file's name before the messages of readers that word them without a subject."""
    subject = path.name if column is None else f"column {column}: {path.name}"
    try:
        yield
    except CaseError as error:
        raise CaseError(f"{subject} {error}", error.code) from None
    except FileNotFoundError:
        raise CaseError(f"{subject} does not exist. Check the path.") from None
    except PermissionError:
        raise CaseError(f"{subject} {_LOCKED}") from None
