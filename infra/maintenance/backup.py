"""Backing up a running home to one file, and restoring it."""

import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import MARKER, Home, make_private, refuse_newer
from thyroflow.infra.maintenance.snapshots import DATABASES, LEDGER, snapshot
from thyroflow.infra.storage import atomic_write, default_home
from thyroflow.infra.storage.atomic import draft_folder, reporting_full_disk, sweep

# What belongs to running processes or is made again. The databases go in as snapshots instead.
_LEFT_OUT = re.compile(
    r"locks?|running|reserve|served\.json|dask|logs|mirror|staging|copies|cache/scratch|"
    r"prefect/(?!prefect\.db).*|(.*/)?\.draft.*|"
    + "|".join(f"{re.escape(name)}(-wal|-shm|-journal)?" for name in DATABASES)
)


def backup(home: Home, file: Path) -> list[str]:
    """Write the home to `file`, and return a sentence for each store that lives elsewhere."""
    file = file.expanduser().absolute()
    if file.is_dir() or file.resolve().is_relative_to(home.path):
        raise SettingsError(f"{file} cannot be the backup. Name a file outside the home.")
    try:
        with atomic_write(file) as draft, draft_folder(home.path) as snapshots:
            present = [name for name in DATABASES if (home.path / name).exists()]
            for name in present:
                snapshot(home.path / name, snapshots / name)
            draft.touch(mode=0o600)
            with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as archive:
                for name in present:
                    archive.add(snapshots / name, name)
                # Files are written before the rows that name them, so none is missing now.
                for name in _files(home.path):
                    with suppress(FileNotFoundError), (home.path / name).open("rb") as content:
                        archive.addfile(archive.gettarinfo(arcname=name, fileobj=content), content)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise SettingsError(f"{file} could not be written: {error.strerror}.") from None
    return kept_elsewhere(home)


def kept_elsewhere(home: Home) -> list[str]:
    """A sentence for each of the home's stores that a backup does not hold."""
    settings = home.settings
    outside = not Path(home.cache.location).is_relative_to(home.path)
    stores = [
        (settings.ledger_url, "the ledger, which is in PostgreSQL. Back it up first, with pg_dump"),
        (settings.mlflow_url, "the team's MLflow server. Back up its database and artifacts"),
        (settings.artifacts and not settings.mlflow_url, "the models and reports in S3"),
        (settings.prefect_url, "the team's Prefect server"),
        (outside, "the cache, which is outside the home"),
    ]
    return [f"Not in the backup: {sentence}." for elsewhere, sentence in stores if elsewhere]


def restore(file: Path, home_path: Path | None = None) -> tuple[Home, datetime]:
    """Unpack a backup into a home that holds nothing yet. Also returns when it was made."""
    target = (home_path or default_home()).expanduser().resolve()
    sweep(target)
    # Most commands leave the marker.
    if target.is_file() or (target.exists() and {p.name for p in target.iterdir()} - {MARKER}):
        raise SettingsError(
            f"{target} is not empty. Move it away, or set THYROFLOW_HOME to a new folder."
        )
    if not file.is_file():
        raise SettingsError(f"There is no file {file}.")
    make_private(target)
    with reporting_full_disk(), draft_folder(target) as draft:
        made = _unpack(file, draft)
        if not (draft / MARKER).is_file():
            raise SettingsError(f"{file} is not a backup of a thyroflow home.")
        refuse_newer((draft / MARKER).read_bytes(), f"The backup {file}")
        for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == LEDGER):
            entry.replace(target / entry.name)
    return Home.open(target), made


def _files(home: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(home, followlinks=True):
        inside = Path(folder).relative_to(home)
        folders[:] = [name for name in folders if not _LEFT_OUT.fullmatch(str(inside / name))]
        yield from (str(inside / n) for n in files if not _LEFT_OUT.fullmatch(str(inside / n)))


def _unpack(file: Path, folder: Path) -> datetime:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if not member.isfile() or name.is_absolute() or ".." in name.parts:
                    raise SettingsError(
                        f"{file} holds more than files inside a home, so thyroflow did not "
                        "write it. Nothing was restored."
                    )
                archive.extract(member, folder, filter="data")
            stream.read()  # The checksum is at the very end.
            return datetime.fromtimestamp(stream.mtime or 0, UTC)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error):
        raise SettingsError(
            f"{file} is damaged, or is not a backup. Nothing was restored."
        ) from None
