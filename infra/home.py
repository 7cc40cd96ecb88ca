"""The one folder that holds all state. Nothing in it records where it is, so it can move."""

import json
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from packaging.version import Version

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.release import RELEASE
from thyroflow.infra.settings import Settings
from thyroflow.infra.storage import Store, atomic_write, default_home

MARKER = "home.json"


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


@dataclass(frozen=True)
class Home:
    path: Path
    settings: Settings

    @classmethod
    def open(cls, path: Path | None = None) -> Self:
        """Open a home, making it if need be. Takes no lock and starts nothing."""
        path = (path or default_home()).expanduser().resolve()
        marker = path / MARKER
        try:
            known = marker.exists()
            release = refuse_newer(marker.read_bytes(), f"The home {path}") if known else None
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if stat.S_IMODE(path.stat().st_mode) != 0o700:
                path.chmod(0o700)
            if release != RELEASE:
                with atomic_write(marker) as draft:
                    draft.write_text(json.dumps({"release": RELEASE}))
            return cls(path, Settings.load(path / "settings.toml"))
        except OSError as error:
            raise SettingsError(
                f"{path} cannot be the home: {error.strerror}. "
                "Set THYROFLOW_HOME to a folder of your own."
            ) from None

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
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def sqlite_url(file: Path, driver: str = "sqlite") -> str:
    return f"{driver}:///{quote(str(file))}"
