"""Bringing the home's databases up to the installed releases, after saving a copy."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.snapshots import DATABASES, snapshot
from thyroflow.infra.storage import atomic_write
from thyroflow.infra.storage.atomic import draft_folder, reporting_full_disk


def save_copy(home: Home, label: str) -> Path:
    """Copy the home's databases to a new folder under `copies`, and return that.

    A ledger in PostgreSQL is saved as one CSV file for each table.
    """
    with _new_copy(home.path, label) as (draft, folder):
        if home.settings.ledger_url:
            _export_tables(home.ledger_url, draft / "ledger")
        for name in DATABASES:
            if (home.path / name).exists():
                snapshot(home.path / name, draft / name)
    return folder


def refuse_newer_store(home: Path, package: str) -> None:
    """Refuse the store of `package` if a newer release of that package has migrated it."""
    if (written := _written_by(_store(home, package))) > _installed(package):
        release = f"{written // 10**6}.{written // 10**3 % 10**3}.{written % 10**3}"
        raise SettingsError(
            f"This home was last used with {package} {release}, and {version(package)} is "
            f"installed. Install {package}=={release}. Nothing was changed."
        )


def upgrade_store(home: Path, package: str, migrate: Callable[[Path], None]) -> None:
    """Create or migrate the store of `package`, which nobody else has open.

    SQLite's migrations are not atomic, so they run on a draft that then takes the store's place.
    """
    store = _store(home, package)
    if _written_by(store) == _installed(package):
        return
    with atomic_write(store) as draft:
        if store.exists():
            with _new_copy(home, f"before-{package}-{version(package)}") as (copy, _):
                snapshot(store, copy / store.relative_to(home))
            snapshot(store, draft)
        migrate(draft)
        with closing(sqlite3.connect(draft)) as database:
            database.execute(f"PRAGMA user_version = {_installed(package)}")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        # The journal of a store that somebody deleted would be played into the new one.
        store.with_suffix(".db-wal").unlink(missing_ok=True)


def _store(home: Path, package: str) -> Path:
    return home / package / f"{package}.db"


def _installed(package: str) -> int:
    """The release as one number, which fits a field in SQLite's header."""
    release = Version(version(package))
    return release.major * 10**6 + release.minor * 10**3 + release.micro


def _written_by(store: Path) -> int:
    if not store.exists():
        return 0
    try:
        with closing(sqlite3.connect(store, timeout=25)) as database:
            return int(database.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.DatabaseError as error:
        raise ServiceError(f"{store} cannot be read: {error}.") from None


@contextmanager
def _new_copy(home: Path, label: str) -> Iterator[tuple[Path, Path]]:
    """A folder to fill, and the one that it becomes when it is complete."""
    folder = home / "copies" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{label}"
    with reporting_full_disk(), draft_folder(folder.parent) as drafts:
        (draft := drafts / "copy").mkdir(mode=0o700)
        yield draft, folder
        draft.rename(folder)


def _export_tables(url: str, folder: Path) -> None:
    import psycopg
    from psycopg import sql

    folder.mkdir()
    with psycopg.connect(url.replace("+psycopg", "", 1), connect_timeout=10) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        for (table,) in connection.execute(tables).fetchall():
            export = sql.SQL("COPY {} TO STDOUT (FORMAT csv, HEADER)").format(sql.Identifier(table))
            with (
                connection.cursor().copy(export) as rows,
                (folder / f"{table}.csv").open("wb") as f,
            ):
                f.writelines(rows)
