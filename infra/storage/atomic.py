"""Atomic writes."""

import errno
import os
import re
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from thyroflow.infra.errors import ServiceError

_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_DRAFT = re.compile(r"\.draft-(?P<machine>[0-9a-f]{8})-(?P<pid>\d+)-\w+")
_ABANDONED_SECONDS = 86_400


@contextmanager
def atomic_write(
    path: Path, drafts: Path | None = None, *, mode: int | None = None
) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends without an error.

    The draft has the same name, for writers that go by the suffix, and lies in a hidden folder,
    where nobody who watches for `*.csv` finds it. That folder is made in `drafts`, on the same
    disk, or else beside `path`. With `mode` it starts as an empty file with those permissions,
    less the umask.
    """
    with reporting_full_disk():
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(drafts or path.parent) as folder:
            draft = folder / path.name
            if mode is not None:
                draft.touch(mode)
            yield draft
            _sync(draft)
            draft.replace(path)
        _sync(path.parent)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed after the block or, if that is killed, by the next one."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    with tempfile.TemporaryDirectory(
        prefix=f".draft-{_MACHINE}-{os.getpid()}-", dir=parent
    ) as name:
        yield Path(name)


def sweep(folder: Path) -> None:
    """Remove the drafts that killed processes left in `folder`."""
    for path in folder.glob(".draft-*"):
        if not (draft := _DRAFT.fullmatch(path.name)):
            continue
        with suppress(FileNotFoundError):
            dead = draft["machine"] == _MACHINE and not psutil.pid_exists(int(draft["pid"]))
            if dead or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def reporting_full_disk(
    message: str = "The disk is full. Free some space and run again.",
) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ServiceError(message) from None
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Windows shares cannot sync a folder.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)
