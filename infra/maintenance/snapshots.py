"""Consistent copies of SQLite databases that may be in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from thyroflow.infra.errors import ServiceError

LEDGER = "ledger.db"
# The ledger refers to MLflow's versions, so it is copied first and never names one that is absent.
DATABASES = (LEDGER, "mlflow/mlflow.db", "prefect/prefect.db")


def snapshot(database: Path, copy: Path) -> None:
    """Write `database`, as it was after one of its transactions, to the new file `copy`."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.touch(mode=0o600)
    try:
        with (
            closing(sqlite3.connect(database, timeout=25)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
    except sqlite3.DatabaseError as error:
        raise ServiceError(f"{database.name} could not be copied: {error}.") from None
