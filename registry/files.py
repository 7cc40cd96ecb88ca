"""A case's files: where they are, whether they have changed, and their digests."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from thyroflow.infra import storage
from thyroflow.infra.storage import Stamp, Store
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor, Inputs
from thyroflow.tasks.core.fingerprint import fingerprint

CHANGED = "Its files changed while they were being read."

_REMEMBERED_BYTES = 16 << 20
"""The digest of anything larger is kept under its stamp, so that a slide is hashed once."""


@dataclass(frozen=True)
class CaseFiles:
    """What a worker needs of a case. It holds no ID and no outcome."""

    locations: Mapping[str, tuple[str, ...]]
    """By column: the file that the table names, then those that are read with it."""
    stamps: Mapping[str, Stamp | None]
    """By location, as they were when the case was first looked at."""
    numbers: Mapping[str, float]
    texts: Mapping[str, str]

    def digests(self, cache: Store) -> dict[str, str]:
        self._require_all()
        found = {
            column: [self._digest(location, cache) for location in group if self.stamps[location]]
            for column, group in self.locations.items()
        }
        return {
            column: each[0] if len(each) == 1 else fingerprint(each)
            for column, each in found.items()
        }

    def fetch(self) -> Inputs:
        self._require_all()
        local = {
            column: [storage.fetch(location) for location in group]
            for column, group in self.locations.items()
        }
        return Inputs(
            {column: paths[0] for column, paths in local.items()}, self.numbers, self.texts
        )

    def require_unchanged(self) -> None:
        """Call after reading, or what was read could be cached under an older digest."""
        if any(storage.stat(location) != stamp for location, stamp in self.stamps.items()):
            raise CaseError(CHANGED)

    def _require_all(self) -> None:
        for column, (location, *_) in self.locations.items():
            if self.stamps[location] is None:
                raise CaseError(f"column {column}: {location} does not exist.")

    def _digest(self, location: str, cache: Store) -> str:
        stamp = self.stamps[location]
        if stamp is None or stamp.size < _REMEMBERED_BYTES:
            return storage.digest(location)
        key = f"digests/{fingerprint(location, stamp.tag)}"
        if known := cache.read(key):
            return known.decode()
        digest = storage.digest(location)
        self.require_unchanged()
        cache.write(key, digest.encode())
        return digest


def case_files(extractor: Extractor, case: Case) -> CaseFiles:
    stamps = {location: storage.stat(location) for location in case.files.values()}
    locations = {
        column: (location, *(_companions(extractor, location) if stamps[location] else ()))
        for column, location in case.files.items()
    }
    for _, *companions in locations.values():
        stamps |= {location: storage.stat(location) for location in companions}
    return CaseFiles(locations, stamps, case.numbers, case.texts)


def _companions(extractor: Extractor, location: str) -> Iterator[str]:
    local = storage.fetch(location)
    scheme, mark, folder = posixpath.dirname(location).rpartition("://")
    for companion in extractor.companions(local):
        beside = posixpath.join(folder, os.path.relpath(companion, local.parent))
        yield scheme + mark + posixpath.normpath(beside)
