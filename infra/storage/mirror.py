"""Local copies of objects in S3, for readers that need a file."""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from thyroflow.infra.storage import s3
from thyroflow.infra.storage.atomic import atomic_write

_UNUSED_SECONDS = 7 * 86_400


def default_home() -> Path:
    return Path(os.environ.get("THYROFLOW_HOME") or "~/.thyroflow").expanduser()


def local_path(address: str) -> Path:
    """Where the copy of `address` belongs. Names are kept, so that sidecar files stay together."""
    parts = address.removeprefix(s3.SCHEME).split("/")
    if ".." in parts or parts[0] in ("", "."):
        raise FileNotFoundError("An address in S3 needs a bucket, and cannot hold '..'.")
    return default_home().joinpath("mirror", *parts)


def copy(blob: s3.Blob) -> Path:
    """An up-to-date copy of `blob`."""
    path = local_path(blob.address)
    # S3 gives whole seconds. The fraction carries the ETag, so that a quick rewrite is noticed.
    version_ns = int(blob.modified) * 10**9 + zlib.crc32(blob.etag.encode()) % 10**9
    with suppress(FileNotFoundError):
        if path.stat().st_mtime_ns == version_ns:
            os.utime(path, ns=(time.time_ns(), version_ns))
            return path
    root = default_home() / "mirror"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_write(path, drafts=root) as draft:
        with draft.open("wb") as file:
            file.writelines(s3.chunks(blob.address))
        os.utime(draft, ns=(time.time_ns(), version_ns))
    return path


def evict_unused(home: Path) -> None:
    """Delete the copies that nobody has asked for in a week."""
    for path in (home / "mirror").rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and time.time() - path.stat().st_ctime > _UNUSED_SECONDS:
                path.unlink()
