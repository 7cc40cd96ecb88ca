"""A case's files: where they are, whether they have changed, and their digests."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from thyroflow.infra import storage
from thyroflow.infra.storage import Store, mirror, s3
from thyroflow.registry.stand_ins import stand_in
from thyroflow.tasks.core.case import Case, CaseFiles, FileStamp
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.extractor import Extractor, Inputs
from thyroflow.tasks.core.fingerprint import fingerprint

_MEMOISED_BYTES = 16 << 20
"""The digest of anything larger, or in S3, is cached under its stamp, so that it is read once."""


@contextmanager
def _rejecting_archived() -> Iterator[None]:
    try:
        yield
    except s3.ArchivedError as error:
        raise CaseError(
            f"{error.address} is in S3's archive class, and cannot be read. Restore it there.",
            ReasonCode.ARCHIVED,
        ) from None


@_rejecting_archived()
def locate_files(extractor: Extractor, case: Case) -> CaseFiles:
    stamps = {location: storage.stat(location) for location in case.files.values()}
    locations = {
        column: (location, *(_companions(extractor, location) if stamps[location] else ()))
        for column, location in case.files.items()
    }
    for _, *companions in locations.values():
        stamps |= {location: storage.stat(location) for location in companions}
    return CaseFiles(locations, stamps, case.numbers, case.texts)


@_rejecting_archived()
def companions_of(extractor: Extractor, locations: Iterable[str]) -> set[str]:
    return {each for location in locations for each in _companions(extractor, location)}


@_rejecting_archived()
def digest_files(files: CaseFiles, cache: Store) -> dict[str, str]:
    """By column."""
    _require_all(files)
    found = {
        column: [_digest(files, location, cache) for location in group if files.stamps[location]]
        for column, group in files.locations.items()
    }
    return {c: each[0] if len(each) == 1 else fingerprint(each) for c, each in found.items()}


@_rejecting_archived()
def fetch_files(files: CaseFiles) -> Inputs:
    _require_all(files)
    if remote := [location for location in files.stamps if location.startswith(s3.SCHEME)]:
        mirror.hold(remote)
    local = {c: [storage.fetch(each) for each in group] for c, group in files.locations.items()}
    return Inputs({column: paths[0] for column, paths in local.items()}, files.numbers, files.texts)


def require_unchanged(files: CaseFiles) -> None:
    """Call after reading, or what was read could be cached under an older digest."""
    if any(storage.stat(location) != stamp for location, stamp in files.stamps.items()):
        raise CaseError("Its files changed while they were being read.", ReasonCode.FILES_CHANGED)


def _require_all(files: CaseFiles) -> None:
    for column, (location, *_) in files.locations.items():
        if files.stamps[location] is None:
            raise CaseError(f"column {column}: {location} does not exist.")


def bytes_to_digest(files: CaseFiles, cache: Store) -> Iterator[int]:
    """The size of each file or folder that `digest_files` would read."""
    for location, stamp in files.stamps.items():
        if stamp and not ((key := _memo(location, stamp)) and cache.read(key)):
            yield stamp.size


def _memo(location: str, stamp: FileStamp | None) -> str | None:
    if stamp is None or (stamp.size < _MEMOISED_BYTES and not location.startswith(s3.SCHEME)):
        return None
    return f"digests/{fingerprint(location, stamp.tag)}"


def _digest(files: CaseFiles, location: str, cache: Store) -> str:
    if (key := _memo(location, files.stamps[location])) is None:
        return storage.digest(location)
    if known := cache.read(key):
        return known.decode()
    digest = storage.digest(location)
    require_unchanged(files)
    cache.write(key, digest.encode())
    return digest


def _companions(extractor: Extractor, location: str) -> list[str]:
    if not location.startswith(s3.SCHEME):
        return _beside(extractor, location, Path(location))
    if type(extractor).companions is Extractor.companions or not (blob := s3.head(location)):
        return []
    with stand_in(blob) as local:
        return _beside(extractor, location, local)


def _beside(extractor: Extractor, location: str, local: Path) -> list[str]:
    scheme, mark, folder = posixpath.dirname(location).rpartition("://")
    names = [os.path.relpath(companion, local.parent) for companion in extractor.companions(local)]
    return [scheme + mark + posixpath.normpath(posixpath.join(folder, name)) for name in names]
