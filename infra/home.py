"""The one folder that holds all state. Nothing in it records where it is, so it can move."""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from packaging.version import Version

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.release import RELEASE
from thyroflow.infra.settings import Settings
from thyroflow.infra.storage import Store, atomic_write, default_home
from thyroflow.infra.storage.atomic import reporting_full_disk

MARKER = "home.json"
RESERVE = "reserve"
_RESERVE_BYTES = 16_000_000
_LEAST_FREE_BYTES = 4_000_000
"""SQLite lets its journal grow to this, so with less any write may fail."""
_FULL = "The home's disk is full. Free some space, as with thyroflow prune, and run again."
# What a folder may hold when it first becomes a home.
_EXPECTED = {
    "settings.toml",
    "password",
    "tls",
    "mlflow",
    "prefect",
    "logs",
    "mirror",
    "lost+found",
}


def refuse_newer(marker: bytes, what: str) -> str:
    """The release that a home's marker names, unless that is newer than this one."""
    try:
        release = Version(json.loads(marker)["release"])
    except (ValueError, KeyError, TypeError):
        raise SettingsError(f"{what} has a damaged {MARKER}. Restore it from a backup.") from None
    if release > Version(RELEASE):
        raise SettingsError(
            f"{what} was written by thyroflow {release}, and this is {RELEASE}. "
            "Upgrade thyroflow. Nothing was changed."
        )
    return str(release)


def make_private(folder: Path) -> None:
    """Make a home's folder, or close it to others unless they seem to use it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.stat()
    if found.st_mode & 0o077:
        shared = (
            found.st_uid != os.geteuid()
            or found.st_mode & stat.S_IWOTH
            or (found.st_mode & stat.S_IWGRP and found.st_mode & stat.S_ISGID)
            or (found.st_mode & stat.S_IWGRP and found.st_gid != os.getegid())
            or {entry.name for entry in folder.iterdir()} - _EXPECTED
        )
        if shared and not (folder / MARKER).exists():
            raise SettingsError(
                f"{folder} cannot be the home: other people may be using it, and only its owner "
                "may enter a home. Set THYROFLOW_HOME to a new folder, such as "
                f"{folder / 'thyroflow-home'}. Nothing was changed."
            )
        folder.chmod(0o700)
    # A copy keeps a file's permissions, but not those of its folder.
    with suppress(FileNotFoundError):
        if (folder / "ledger.db").stat().st_mode & 0o077:
            (folder / "ledger.db").chmod(0o600)


@contextmanager
def _as_home(path: Path | None) -> Iterator[Path]:
    path = (path or default_home()).expanduser().resolve()
    try:
        with reporting_full_disk(_FULL):
            yield path
    except OSError as error:
        raise SettingsError(
            f"{path} cannot be the home: {error.strerror}. "
            "Set THYROFLOW_HOME to a folder of your own."
        ) from None


def _release(home: Path) -> str | None:
    marker = home / MARKER
    return refuse_newer(marker.read_bytes(), f"The home {home}") if marker.exists() else None


@dataclass(frozen=True)
class Home:
    path: Path
    settings: Settings

    @classmethod
    def open(cls, path: Path | None = None) -> Self:
        """Open a home, making it if need be. Takes no lock and starts nothing."""
        with _as_home(path) as path:
            release = _release(path)
            make_private(path)
            if release != RELEASE:
                with atomic_write(path / MARKER) as draft:
                    draft.write_text(json.dumps({"release": RELEASE}))
            return cls(path, Settings.load(path / "settings.toml"))

    @classmethod
    def existing(cls, path: Path | None = None) -> Self:
        """Open a home to look at it. Creates and changes nothing."""
        with _as_home(path) as path:
            if _release(path) is None:
                raise SettingsError(
                    f"There is no home at {path}. Check THYROFLOW_HOME, or train a study first."
                )
            return cls(path, Settings.load(path / "settings.toml"))

    @property
    def ledger_url(self) -> str:
        """For SQLAlchemy. It may hold a password, so never show it."""
        if self.settings.ledger_url:
            return self.settings.ledger_url.get_secret_value()
        return sqlite_url(self.path / "ledger.db")

    @property
    def cache(self) -> Store:
        cache = self.settings.cache
        return Store(cache if cache.startswith("s3://") else self.path / Path(cache).expanduser())

    @property
    def reports(self) -> Path:
        return self.folder("reports")

    @property
    def tls(self) -> Path:
        return self.path / self.settings.tls.expanduser()

    def folder(self, name: str) -> Path:
        """A folder in the home, made on first use."""
        folder = self.path / name
        with reporting_full_disk(_FULL):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def require_space(self) -> None:
        """Raise if the disk is nearly full, which SQLite and the servers do not say themselves."""
        # Only a write shows that a quota is used up. Random bytes cannot be compressed away.
        with (
            suppress(OSError),
            reporting_full_disk(_FULL),
            tempfile.TemporaryFile(dir=self.path) as file,
        ):
            file.write(os.urandom(_LEAST_FREE_BYTES))
            file.flush()

    def keep_reserve(self) -> None:
        """Set some room aside, while there is plenty."""
        reserve = self.path / RESERVE
        if not reserve.exists() and shutil.disk_usage(self.path).free > 2 * _RESERVE_BYTES:
            with suppress(ServiceError), atomic_write(reserve) as draft:
                draft.write_bytes(os.urandom(_RESERVE_BYTES))

    def use_reserve(self) -> None:
        """For the commands that must work on a full disk, before they open the ledger."""
        try:
            self.require_space()
        except ServiceError:
            (self.path / RESERVE).unlink(missing_ok=True)


def sqlite_url(file: Path, driver: str = "sqlite") -> str:
    return f"{driver}:///{quote(str(file))}"
