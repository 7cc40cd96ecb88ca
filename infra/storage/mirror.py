"""Local copies of objects in S3, for readers that need a file."""

import io
import json
import math
import os
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.settings import Settings
from thyroflow.infra.storage import s3
from thyroflow.infra.storage.atomic import atomic_write, draft_folder

_UNUSED_SECONDS = 7 * 86_400
_OPENING_SECONDS = 10
"""A copy that was just asked for is spared until its reader can have opened it."""
_BLOCK_BYTES = 2**16
# No bucket's name starts with a dot.
_HEADERS, _IN_USE = ".headers", ".in-use"
_room = 0
"""The bytes that this process may download before it measures the mirror again."""


def default_home() -> Path:
    return Path(os.environ.get("THYROFLOW_HOME") or "~/.thyroflow").expanduser()


def local_path(address: str, within: str = "") -> Path:
    """Where the copy of `address` belongs. Names are kept, so that sidecar files stay together."""
    parts = address.removeprefix(s3.SCHEME).split("/")
    if ".." in parts or parts[0][:1] in ("", "."):
        raise FileNotFoundError("An address in S3 needs a bucket, and cannot hold '..'.")
    return _root().joinpath(within, *parts)


def scratch() -> AbstractContextManager[Path]:
    """A temporary folder on the mirror's disk."""
    return draft_folder(_root())


def copy(blob: s3.Blob) -> Path:
    """An up-to-date copy of `blob`."""

    def download(file: BinaryIO) -> None:
        _make_room(blob.size)
        file.writelines(s3.chunks(blob.address))

    return _current(blob, local_path(blob.address), download)


def header(blob: s3.Blob, read: Callable[[io.BufferedReader], None]) -> Path:
    """A sparse copy of `blob`, which has only what `read` looks at."""

    def download(file: BinaryIO) -> None:
        _make_room(_BLOCK_BYTES)
        file.truncate(blob.size)
        ranges = _Ranges(blob, file)
        # A damaged file is for its reader to report, but parsers hide S3's faults among their own.
        with suppress(Exception):
            read(io.BufferedReader(ranges, _BLOCK_BYTES))
        if ranges.fault:
            raise ranges.fault

    return _current(blob, local_path(blob.address, _HEADERS), download)


def hold(addresses: Collection[str]) -> None:
    """Spare these files and folders until this thread holds others, or its process ends.

    A slide's reader opens files as it needs them, and would not miss a level that has gone.
    """
    with atomic_write(_root() / _IN_USE / f"{os.getpid()}-{threading.get_ident()}") as draft:
        draft.write_text(json.dumps([str(local_path(address)) for address in addresses]))


def evict(home: Path, size: float = math.inf) -> None:
    """Delete the copies unused for a week, and the oldest beyond `size`."""
    copies = []
    for folder, folders, names in os.walk(home / "mirror"):
        folders[:] = [name for name in folders if not name.startswith((_IN_USE, ".draft-"))]
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                found = path.stat()
                copies.append((found.st_ctime, 512 * found.st_blocks, path))
    kept, held = sum(taken for _, taken, _ in copies), set(_held(home))
    for _, taken, path in sorted(copies):
        with suppress(FileNotFoundError):
            allowed = _OPENING_SECONDS if kept > size else _UNUSED_SECONDS
            if held.isdisjoint([path, *path.parents]) and _idle_seconds(path) > allowed:
                path.unlink()
                kept -= taken


def _idle_seconds(path: Path) -> float:
    return time.time() - path.stat().st_ctime


def _held(home: Path) -> Iterator[Path]:
    for file in (home / "mirror" / _IN_USE).glob("[0-9]*"):
        with suppress(FileNotFoundError):
            if psutil.pid_exists(int(file.name.partition("-")[0])):
                yield from map(Path, json.loads(file.read_text()))
            else:
                file.unlink()


def _root() -> Path:
    root = default_home().resolve() / "mirror"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root


def _make_room(size: int) -> None:
    """Measuring takes a walk over every copy, so it is done once for each hundredth of the cap."""
    global _room
    if size > _room:
        home = _root().parent
        cap = Settings.load(home / "settings.toml").mirror_size
        _room = max(size, cap // 100)
        evict(home, cap - _room)
    _room -= size


def _current(blob: s3.Blob, path: Path, download: Callable[[BinaryIO], None]) -> Path:
    # S3 gives whole seconds. The fraction carries the ETag, so that a quick rewrite is noticed.
    version_ns = int(blob.modified) * 10**9 + zlib.crc32(blob.etag.encode()) % 10**9
    with suppress(FileNotFoundError):
        if path.stat().st_mtime_ns == version_ns:
            os.utime(path, ns=(time.time_ns(), version_ns))
            return path
    with atomic_write(path, drafts=_root(), mode=0o600) as draft:
        with draft.open("wb") as file:
            download(file)
        os.utime(draft, ns=(time.time_ns(), version_ns))
    return path


class _Ranges(io.RawIOBase):
    """Reads an object by ranges, and writes each to the same place in `copy`."""

    def __init__(self, blob: s3.Blob, copy: BinaryIO) -> None:
        self._blob, self._copy = blob, copy
        self.fault: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._copy.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._copy.tell()
        wanted = range(start, min(start + len(buffer), self._blob.size))
        try:
            content = b"".join(s3.chunks(self._blob.address, wanted)) if wanted else b""
            self._copy.write(content)
        except (ServiceError, OSError) as error:
            self.fault = error
            raise
        buffer[: len(content)] = content
        return len(content)
