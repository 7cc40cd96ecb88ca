import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from tests.infra import team
from tests.infra.homes import new_home
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.upgrades import save_copy, upgrade_store
from thyroflow.infra.services import running
from thyroflow.infra.settings import Settings
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.ownership import ledger_id

# Each store as an earlier release left it: some migrations short of the newest.
OLD_STORES = """
import asyncio, os, sqlalchemy
os.environ["PREFECT_HOME"] = os.path.abspath("prefect")
from alembic import command
from mlflow.store.db import utils
engine = sqlalchemy.create_engine("sqlite:///mlflow/mlflow.db")
utils.InitialBase.metadata.create_all(engine)
command.upgrade(utils._get_alembic_config("sqlite:///mlflow/mlflow.db"), "+20")
with engine.begin() as store:
    store.exec_driver_sql(
        "INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage) "
        "VALUES (7, 'old', 'mlflow-artifacts:/7', 'active')"
    )
from prefect.server.database import provide_database_interface
asyncio.run(provide_database_interface().run_migrations_downgrade("-3"))
"""


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.slow
def test_old_stores_are_saved_and_then_migrated(tmp_path):
    home = new_home(tmp_path)
    stores = [home.path / name / f"{name}.db" for name in ("mlflow", "prefect")]
    revision = "SELECT * FROM alembic_version"
    newest = [execute(store, revision) for store in stores]
    stores[0].unlink()
    subprocess.run([sys.executable, "-Pc", OLD_STORES], cwd=home.path, check=True)
    old = [execute(store, revision) for store in stores]
    assert old[0] != newest[0]
    assert old[1] != newest[1]
    execute(stores[1], "PRAGMA user_version = 3000000")
    with (
        running(home, {"mlflow", "prefect"}, print) as services,
        services.prefect(),
        services.mlflow() as client,
    ):
        assert client.get_experiment("7").name == "old"
    assert [execute(store, revision) for store in stores] == newest
    copies = [next(home.path.glob(f"copies/*/*/{store.name}")) for store in stores]
    assert [execute(copy, revision) for copy in copies] == old


def test_a_migration_that_fails_leaves_the_store_as_it_was(tmp_path):
    (tmp_path / "mlflow").mkdir()
    execute(store := tmp_path / "mlflow/mlflow.db", "CREATE TABLE runs AS SELECT 1")

    def migrate(database):
        execute(database, "DROP TABLE runs")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        upgrade_store(tmp_path, "mlflow", migrate)
    assert execute(store, "SELECT * FROM runs") == [(1,)]


def test_a_store_of_a_newer_mlflow_is_refused(tmp_path):
    home = Home.open(tmp_path)
    execute(home.folder("mlflow") / "mlflow.db", "PRAGMA user_version = 99002001")
    with pytest.raises(SettingsError, match=r"mlflow==99\.2\.1"), running(home, {"mlflow"}, print):
        pass


def test_the_ledger_is_copied(tmp_path):
    home = Home.open(tmp_path)
    execute(home.path / "ledger.db", "CREATE TABLE scores AS SELECT 0.25")
    assert execute(save_copy(home, "label") / "ledger.db", "SELECT * FROM scores") == [(0.25,)]


@pytest.mark.slow
def test_a_ledger_in_postgresql_is_copied(tmp_path, monkeypatch):
    with team.postgres() as server:
        monkeypatch.setenv("THYROFLOW_LEDGER_URL", url := server.database("ledger"))
        with psycopg.connect(url) as ledger:
            ledger.execute("CREATE TABLE scores AS SELECT 0.25 AS risk")
        folder = save_copy(Home.open(tmp_path), "label")
    assert (folder / "ledger/scores.csv").read_text() == "risk\n0.25\n"


@pytest.mark.slow
def test_a_database_that_the_role_does_not_own_is_refused_with_a_cure_that_works(tmp_path):
    with team.postgres() as server:
        admin = server.database("ledger")
        team.HERE.must(
            team.program("psql"), admin, "-c", f"CREATE USER app PASSWORD '{server.password}'"
        )
        home = Home(tmp_path, Settings(ledger_url=admin.replace("//thyroflow:", "//app:")))
        with pytest.raises(SettingsError, match="may not create") as refusal:
            Ledger(home)
        team.HERE.must(
            team.program("psql"), admin, "-c", re.search("ALTER.*;", str(refusal.value))[0]
        )
        assert len(ledger_id(Ledger(home), "any")) == 16
