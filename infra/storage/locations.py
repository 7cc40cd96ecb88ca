"""Users' files and folders, each named by an absolute path or an s3:// address."""

import errno
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from thyroflow.infra.storage import mirror, s3

_OS_METADATA = {".ds_store", "thumbs.db", "desktop.ini"}
_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}


@dataclass(frozen=True)
class Stamp:
    """Equal stamps of one location mean that its content has not changed."""

    size: int
    """Bytes, summed over a folder."""
    changed: float
    """The newest change in seconds since the epoch. A copy that keeps its old date counts."""
    saved: float
    """The newest date of saving, which moving a file leaves as it was."""
    tag: str
    """A short digest of each file's size and times, which are finer than `changed`."""


def stat(location: str | Path) -> Stamp | None:
    """The stamp of a file or folder, or None if there is none. Reads no content."""
    location = str(location)
    if location.startswith(s3.SCHEME):
        files = [(blob.size, blob.modified, blob.modified, blob.etag) for blob in _blobs(location)]
        if not files:
            return None
    else:
        try:
            top = Path(location).stat()
        except ValueError:
            return None
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise
        found = [each for _, each in _walk(Path(location))] if S_ISDIR(top.st_mode) else [top]
        # Every write moves the ctime, and unlike the mtime it cannot be set to the future.
        files = [
            (each.st_size, each.st_ctime, each.st_mtime, f"{each.st_mtime_ns} {each.st_ctime_ns}")
            for each in found
        ] or [(0, top.st_ctime, top.st_mtime, "")]
    tag = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    sizes, changed, saved, _ = zip(*files, strict=True)
    return Stamp(sum(sizes), max(changed), max(saved), tag)


def readable(location: str) -> bool:
    """Whether this machine can read a file, or a folder with something in it.

    An empty folder does not count, since that is how a share looks when it is not mounted.
    """
    if location.startswith(s3.SCHEME):
        return bool(_blobs(location))
    try:
        return os.access(location, os.R_OK) and (
            Path(location).is_file() or any(Path(location).iterdir())
        )
    except (OSError, ValueError):
        return False


def digest(location: str | Path) -> str:
    """SHA-256 of a file or, for a folder, of its files' digests in the order of their names."""
    if str(location).startswith(s3.SCHEME):
        # Streamed, because the machine that asks may not be the one that reads the images.
        blobs = sorted(_blobs(str(location)), key=lambda blob: blob.address.split("/"))
        if not blobs:
            raise FileNotFoundError("No such object in S3.")
        is_folder, digests = blobs[0].address != location, [_blob_digest(blob) for blob in blobs]
    else:
        path = Path(location)
        is_folder = path.is_dir()
        files = [file for file, _ in _walk(path)] if is_folder else [path]
        digests = [_file_digest(file) for file in files]
    if is_folder:
        return hashlib.sha256(f"folder {''.join(digests)}".encode()).hexdigest()
    return digests[0]


def fetch(location: str | Path) -> Path:
    """The location itself if it is local, or else an up-to-date copy under the same names.

    If there is nothing at the location, there is nothing at the path either.
    """
    location = str(location)
    if not location.startswith(s3.SCHEME):
        return Path(location)
    path = mirror.local_path(location)
    current = {mirror.copy(blob) for blob in _blobs(location)}
    for file in [file for file, _ in _walk(path)] if path.is_dir() else [path]:
        if file not in current and file.is_file():
            file.unlink(missing_ok=True)
    return path


def _blob_digest(blob: s3.Blob) -> str:
    found = hashlib.sha256()
    for chunk in s3.chunks(blob.address):
        found.update(chunk)
    return found.hexdigest()


def _file_digest(path: Path) -> str:
    # Opening a pipe or a device could block for good.
    if not S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "Not an ordinary file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_os_metadata(name: str) -> bool:
    return name.lower() in _OS_METADATA or name.startswith("._")


def _blobs(address: str) -> list[s3.Blob]:
    try:
        if not address.endswith("/") and (blob := s3.head(address)):
            return [blob]
        inside = s3.starting_with(address.rstrip("/") + "/")
    except (FileNotFoundError, s3.NoSuchBucketError):
        return []
    return [blob for blob in inside if not _is_os_metadata(blob.address.rpartition("/")[2])]


def _walk(
    folder: Path, above: frozenset[Path] = frozenset()
) -> Iterator[tuple[Path, os.stat_result]]:
    """The ordinary files under `folder` by name, following links but not their loops."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir()):
        try:
            found = path.stat()
        except OSError as error:
            if error.errno in _ABSENT:
                continue
            raise
        if S_ISDIR(found.st_mode):
            yield from _walk(path, above | {real})
        elif S_ISREG(found.st_mode) and not _is_os_metadata(path.name):
            yield path, found
