"""Opening the ledger, and transactions on one study's rows."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import InstrumentedAttribute, Session

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.storage.atomic import draft_folder
from thyroflow.registry.migrations import migrate
from thyroflow.registry.orm import Base, StudyFile, StudyRow

Row = TypeVar("Row", bound=StudyRow)
Condition = sa.ColumnExpressionArgument[bool]

_KEYS_PER_QUERY = 5000
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class StudyTransaction:
    """Other packages only pass it to the registry's functions, which hold all SQL."""

    session: Session
    study: str

    def select(self, table: type[Row], *where: Condition) -> sa.Select[Any]:
        return sa.select(table).where(table.study == self.study, *where)

    def rows(self, table: type[Row], *where: Condition) -> Sequence[Row]:
        """Oldest first."""
        query = self.select(table, *where).order_by(*sa.inspect(table).primary_key)
        return self.session.scalars(query).all()

    def latest(self, table: type[Row], *where: Condition, limit: int) -> Sequence[Row]:
        """Newest first."""
        order = [column.desc() for column in sa.inspect(table).primary_key]
        return self.session.scalars(self.select(table, *where).order_by(*order).limit(limit)).all()

    def last(self, table: type[Row], *where: Condition) -> Row | None:
        return next(iter(self.latest(table, *where, limit=1)), None)

    def among(
        self, query: sa.Select[Any], column: InstrumentedAttribute[Any], keys: Collection[Any]
    ) -> Iterator[Any]:
        """The query's results for any number of keys."""
        for batch in self.batches(keys):
            yield from self.session.scalars(query.where(column.in_(batch)))

    def tuples_among(
        self,
        query: sa.Select[*tuple[Any, ...]],
        column: InstrumentedAttribute[Any],
        keys: Collection[Any],
    ) -> Iterator[Any]:
        """Like `among`, for a query of several columns."""
        prepared = query.where(column.in_(sa.bindparam("keys", expanding=True)))
        for batch in self.batches(keys):
            yield from self.session.connection().execute(prepared, {"keys": batch}).all()

    @staticmethod
    def batches(keys: Collection[Any]) -> Iterator[list[Any]]:
        """Databases take only so many keys at once."""
        remaining = iter(sorted(keys))
        while batch := list(islice(remaining, _KEYS_PER_QUERY)):
            yield batch

    def add(self, row: Row) -> Row:
        row.study = self.study
        self.session.add(row)
        self.session.flush()
        return row

    def add_all(self, table: type[Row], rows: Sequence[Mapping[str, Any]]) -> None:
        """In bulk, without making an object for each."""
        if rows:
            self.session.connection().execute(sa.insert(table).values(study=self.study), rows)

    def update(self, table: type[Row], *where: Condition, **values: Any) -> None:
        own = table.study == self.study
        self.session.execute(sa.update(table).where(own, *where).values(values))

    def delete(self, table: type[Row], *where: Condition) -> None:
        self.session.execute(sa.delete(table).where(table.study == self.study, *where))


class Ledger:
    def __init__(self, home: Home) -> None:
        self._home, self._engine = home, _engine(home.ledger_url)
        if not home.settings.ledger_url:
            self._create_file(home)
        migrate(home, self._transaction)

    @contextmanager
    def read(self, study: str) -> Iterator[StudyTransaction]:
        """Never waits for a writer, and changes nothing."""
        with self._transaction(False) as connection:
            with Session(connection) as session:
                yield StudyTransaction(session, study)
            connection.rollback()

    @contextmanager
    def write(self, study: str) -> Iterator[StudyTransaction]:
        """Holds the study's lock, so what this reads stays true until it commits."""
        with self._transaction(True) as connection, Session(connection) as session:
            lock = sa.select(StudyFile.name).where(StudyFile.name == study)
            connection.execute(lock.with_for_update(key_share=True)).one()
            yield StudyTransaction(session, study)
            session.flush()

    @contextmanager
    def session(self, *, writing: bool) -> Iterator[Session]:
        """For the rows that belong to no study. It takes no study's lock."""
        with self._transaction(writing) as connection, Session(connection) as session:
            yield session
            session.flush()

    def register(self, study: str, path: Path) -> None:
        dialect = sqlite if self._engine.name == "sqlite" else postgresql
        insert = dialect.insert(StudyFile).values(name=study, path=str(path))
        with self._transaction(True) as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["name"], set_={"path": str(path)})
            )

    def studies(self) -> dict[str, Path]:
        """Each study's file, by name."""
        with self._transaction(False) as connection:
            rows = connection.execute(sa.select(StudyFile).order_by(StudyFile.name))
            return {row.name: Path(row.path) for row in rows}

    def compact(self) -> None:
        """Rewrite the database, whose free space and log still hold the rows that were deleted."""
        with self._reporting(), self._engine.connect() as connection:
            if self._engine.name != "sqlite":
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql(f"VACUUM FULL {', '.join(Base.metadata.tables)}")
                return
            # Or the rows would pass through a file in /tmp.
            connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise ServiceError("A run is still reading the ledger. Run the command again.")

    def _create_file(self, home: Home) -> None:
        """With a write-ahead log from the start: switching to one fails if two commands try."""
        file = Path(str(self._engine.url.database))
        if not file.exists():
            with draft_folder(home.path) as folder, suppress(FileExistsError):
                (folder / file.name).touch(0o600)
                with closing(sqlite3.connect(folder / file.name)) as draft:
                    draft.execute("PRAGMA journal_mode = WAL")
                file.hardlink_to(folder / file.name)

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[sa.Connection]:
        with self._reporting(), self._engine.begin() as connection:
            if self._engine.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.InterfaceError) as error:
            if self._engine.name == "sqlite":
                self._home.require_space()
            cause = str(error.orig).splitlines()[0]
            raise ServiceError(f"The ledger cannot be used: {cause}") from None


def _engine(url: str) -> sa.Engine:
    on_sqlite = url.startswith("sqlite")
    # Errors would otherwise quote their statement's parameters, which name patients.
    engine = sa.create_engine(
        url,
        hide_parameters=True,
        poolclass=sa.NullPool,
        connect_args={"timeout": _TIMEOUT_SECONDS, "isolation_level": None}
        if on_sqlite
        else {"connect_timeout": 10, "tcp_user_timeout": 1000 * _TIMEOUT_SECONDS},
    )
    if on_sqlite:

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, _: Any) -> None:
            connection.execute("PRAGMA foreign_keys = ON")

    return engine
