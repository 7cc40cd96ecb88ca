"""Bringing a ledger up to this release's tables, with Alembic."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import sqlalchemy as sa

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home

_FOLDER = Path(__file__).parent
# A team may keep MLflow's or Prefect's tables, with their own revisions, in the same database.
VERSION_TABLE = "thyroflow_revision"
# Read from the files' names, so that a ledger that is up to date opens without Alembic's import.
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
_INSUFFICIENT_PRIVILEGE = "42501"

Transaction = Callable[[bool], AbstractContextManager[sa.Connection]]


def migrate(home: Home, transaction: Transaction) -> None:
    try:
        _migrate(home, transaction)
    except sa.exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != _INSUFFICIENT_PRIVILEGE:
            raise
        url = sa.make_url(home.ledger_url)
        raise SettingsError(
            "The role in ledger_url may not create or change the ledger's tables. Ask the "
            f'database\'s administrator to run: ALTER DATABASE "{url.database}" OWNER TO '
            f'"{url.username or "ROLE"}"; and to give it any tables that another role made there.'
        ) from None


def _migrate(home: Home, transaction: Transaction) -> None:
    with transaction(False) as connection:
        revision = _revision(connection)
    if revision == REVISIONS[-1]:
        return
    if revision is not None and revision not in REVISIONS:
        raise SettingsError(
            f"The ledger is at revision {revision}, from a newer thyroflow; this one knows up to "
            f"{REVISIONS[-1]}. Nothing was changed. Upgrade thyroflow."
        )

    from alembic import command
    from alembic.config import Config

    from thyroflow.infra.maintenance.upgrades import save_copy

    if revision is not None:
        save_copy(home, f"ledger-{revision}")
    with transaction(True) as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(sa.text("SELECT pg_advisory_xact_lock(hashtext('thyroflow'))"))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))
    )
