import sqlite3
from contextlib import closing

import pytest

from tests.infra.homes import new_home
from tests.infra.processes import eventually
from thyroflow.flows.runs import with_prefect


@pytest.mark.slow
def test_prefect_loses_old_runs_in_a_home_that_is_never_served(tmp_path):
    home = new_home(tmp_path, "keep_days = 10")
    rows = (
        "INSERT INTO flow (id, name) VALUES ('{id}', 'flow-{days}');"
        "INSERT INTO flow_run (id, flow_id, name, state_type, end_time) VALUES ('{id}', '{id}', "
        "'{days} days', 'COMPLETED', datetime('now', '-{days} days') || '.000000');"
    )
    with closing(sqlite3.connect(tmp_path / "prefect/prefect.db", timeout=30)) as store:
        for days in (9, 11):
            store.executescript(rows.format(id=f"00000000-0000-0000-0000-{days:012}", days=days))
        with with_prefect(home):
            names = "SELECT name FROM flow_run"
            eventually(lambda: store.execute(names).fetchall() == [("9 days",)])
