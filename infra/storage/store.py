"""Blobs by key, in a folder or under an S3 prefix."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from thyroflow.infra.storage import mirror, s3
from thyroflow.infra.storage.atomic import atomic_write

_DRAFTS = ".drafts"


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    mtime: float
    """Seconds since the epoch."""


class Store:
    """Keys are relative paths with forward slashes. A store may be sent to workers."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location).rstrip("/")
        self._remote = self.location.startswith(s3.SCHEME)

    def address(self, key: str) -> str:
        """The path or s3:// address of `key`."""
        if ".." in key.split("/"):
            raise ValueError("A key cannot leave its store.")
        return f"{self.location}/{key}"

    def read(self, key: str) -> bytes | None:
        address = self.address(key)
        try:
            return b"".join(s3.chunks(address)) if self._remote else Path(address).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, key: str, content: bytes) -> None:
        """Store `content` atomically."""
        if self._remote:
            s3.put(self.address(key), content)
            return
        with atomic_write(Path(self.address(key)), drafts=Path(self.location, _DRAFTS)) as draft:
            draft.write_bytes(content)

    def local(self, key: str) -> Path:
        """A file on this machine with the content of `key`, or FileNotFoundError."""
        address = self.address(key)
        if not self._remote:
            return Path(address).resolve(strict=True)
        if blob := s3.head(address):
            return mirror.copy(blob)
        raise FileNotFoundError(key)

    def keys(self, prefix: str = "") -> list[Entry]:
        """Every entry whose key starts with `prefix`, sorted by key."""
        start = len(self.location) + 1
        if self._remote:
            blobs = s3.starting_with(self.address(prefix))
            entries = [Entry(blob.address[start:], blob.size, blob.modified) for blob in blobs]
        else:
            entries = []
            for folder, folders, names in os.walk(self.address(prefix).rpartition("/")[0]):
                folders[:] = [name for name in folders if name != _DRAFTS]
                for name in names:
                    if (key := f"{folder}/{name}"[start:]).startswith(prefix):
                        with suppress(FileNotFoundError):
                            found = Path(folder, name).stat()
                            entries.append(Entry(key, found.st_size, found.st_mtime))
        return sorted(entries, key=lambda entry: entry.key)

    def delete(self, keys: Iterable[str]) -> None:
        addresses = [self.address(key) for key in keys]
        if self._remote:
            s3.delete(addresses)
            return
        for address in addresses:
            Path(address).unlink(missing_ok=True)
