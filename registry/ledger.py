"""Opening the ledger, and transactions on one study's share of it."""

import getpass
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.storage.atomic import draft_folder
from thyroflow.registry import schema
from thyroflow.registry.migrations import migrate

Row = sa.Row[Any]
Condition = sa.ColumnElement[bool]

_KEYS_PER_QUERY = 5000
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Book:
    """One study's rows, within one transaction."""

    connection: sa.Connection
    study: str

    def select(self, table: sa.Table, *where: Condition) -> sa.Select[Any]:
        return sa.select(table).where(table.c.study == self.study, *where)

    def all(self, query: sa.Select[Any]) -> Sequence[Row]:
        return self.connection.execute(query).all()

    def rows(self, table: sa.Table, *where: Condition) -> Sequence[Row]:
        """Oldest first."""
        return self.all(self.select(table, *where).order_by(*table.primary_key))

    def latest(self, table: sa.Table, *where: Condition, limit: int) -> Sequence[Row]:
        """Newest first."""
        order = [column.desc() for column in table.primary_key]
        return self.all(self.select(table, *where).order_by(*order).limit(limit))

    def last(self, table: sa.Table, *where: Condition) -> Row | None:
        return next(iter(self.latest(table, *where, limit=1)), None)

    def among(self, query: sa.Select[Any], column: sa.Column[Any], keys: set[Any]) -> Iterator[Row]:
        """The query's rows for any number of keys; databases take only so many at once."""
        remaining = iter(sorted(keys))
        while batch := list(islice(remaining, _KEYS_PER_QUERY)):
            yield from self.all(query.where(column.in_(batch)))

    def add(self, table: sa.Table, **values: Any) -> int:
        """Append a row and return the last part of its key."""
        insert = table.insert().values(self._signed(table) | values)
        key: int = self.connection.execute(insert.returning(*table.primary_key)).one()[-1]
        return key

    def add_all(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert().values(self._signed(table)), rows)

    def update(self, table: sa.Table, *where: Condition, **values: Any) -> None:
        self.connection.execute(
            table.update().where(table.c.study == self.study, *where).values(values)
        )

    def delete(self, table: sa.Table, *where: Condition) -> None:
        self.connection.execute(table.delete().where(table.c.study == self.study, *where))

    def _signed(self, table: sa.Table) -> dict[str, Any]:
        return {"study": self.study} | ({"user": getpass.getuser()} if "user" in table.c else {})


class Ledger:
    def __init__(self, home: Home) -> None:
        self._engine = _engine(home.ledger_url)
        if not home.settings.ledger_url:
            self._create_file(home)
        migrate(home, self._transaction)

    @contextmanager
    def read(self, study: str) -> Iterator[Book]:
        """Never waits for a writer."""
        with self._transaction(False) as connection:
            yield Book(connection, study)

    @contextmanager
    def write(self, study: str) -> Iterator[Book]:
        """Writers to one study take turns, so what this reads holds until it commits."""
        with self._transaction(True) as connection:
            row = sa.select(schema.studies).where(schema.studies.c.name == study)
            connection.execute(row.with_for_update(key_share=True)).one()
            yield Book(connection, study)

    def enrol(self, study: str, path: Path) -> None:
        """Note where a study's file is, for scheduled runs, which know only its name."""
        if self.studies().get(study) == path:
            return
        dialect = sqlite if self._engine.name == "sqlite" else postgresql
        insert = dialect.insert(schema.studies).values(name=study, path=str(path))
        with self._transaction(True) as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["name"], set_={"path": str(path)})
            )

    def studies(self) -> dict[str, Path]:
        with self._transaction(False) as connection:
            rows = connection.execute(sa.select(schema.studies).order_by(schema.studies.c.name))
            return {row.name: Path(row.path) for row in rows}

    def _create_file(self, home: Home) -> None:
        """With a write-ahead log from the start: switching to one fails if two commands try."""
        file = Path(str(self._engine.url.database))
        if not file.exists():
            with draft_folder(home.path) as folder, suppress(FileExistsError):
                with closing(sqlite3.connect(folder / file.name)) as draft:
                    draft.execute("PRAGMA journal_mode = WAL")
                file.hardlink_to(folder / file.name)

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                if self._engine.name == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError) as error:
            cause = str(error.orig).splitlines()[0]
            raise ServiceError(f"The ledger cannot be used: {cause}") from None


def _engine(url: str) -> sa.Engine:
    on_sqlite = url.startswith("sqlite")
    # Errors would otherwise quote their statement's parameters, which name patients.
    engine = sa.create_engine(
        url,
        hide_parameters=True,
        poolclass=sa.NullPool,
        connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None}
        if on_sqlite
        else {"connect_timeout": 10, "tcp_user_timeout": 1000 * _PATIENCE_SECONDS},
    )
    if on_sqlite:

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, _: Any) -> None:
            connection.execute("PRAGMA foreign_keys = ON")

    return engine
