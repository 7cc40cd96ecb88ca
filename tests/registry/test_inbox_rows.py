"""The inbox's rows in the ledger, on SQLite and on PostgreSQL."""

import json
import zlib
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.registry.test_ledger import home, server  # noqa: F401
from thyroflow.registry import migrations
from thyroflow.registry.inbox_rows import (
    SeenRow,
    SeenTable,
    erase_rows,
    known_tables,
    marked_rows,
    save_tables,
    stored_rows,
)
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.live_performance import live_basis, record_live, recorded_live
from thyroflow.registry.orm import now
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.scoring.score import Score, Status


def old_row(case, age, saved):
    cells = {"patient_id": f"p{case}", "age": age, "image": "/scan.png", "remark": str(saved)}
    record = {"place": "", "cells": cells, "digests": {"image": "d"}, "images": ["d"]}
    return [
        case,
        f"p{case}",
        saved,
        1,
        {"patient_id": f"p{case}", "age": age, "image": "d"},
        record,
    ]


def old_ledger(url, tables):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0007")
        connection.execute(sa.text("INSERT INTO studies VALUES ('s', '/study.toml')"))
        for source, rows in tables.items():
            said = zlib.compress(json.dumps(rows).encode())
            insert = sa.text("INSERT INTO inbox_tables VALUES ('s', :source, :said, :said, 'x')")
            connection.execute(insert, {"source": source, "said": said})


def score(tx, case):
    run = add_run(tx, RunRecord(kind=RunKind.INBOX, started=now()))
    scored = Case(case, f"p{case}", "", {}, {}, {}, {}, {}), Score(case, f"p{case}", Status.SCORED)
    add_scores(tx, run, 1, Channel.INBOX, [scored], lambda _: {})


def test_old_tables_share_their_rows_which_are_marked_and_erased(home):  # noqa: F811
    first, second = [old_row("a", "50", 1.5), old_row("b", "60", 1.5)], [old_row("b", "60", 2.5)]
    old_ledger(home.ledger_url, {"1.csv": first, "2.csv": [*second, old_row("a", "51", 3.5)]})
    with Ledger(home).write("s") as tx:
        stored, tables = stored_rows(tx, "ab"), known_tables(tx)
        rows = {number: row for own in stored.values() for number, row in own.items()}
        assert len(rows) == 3
        assert {
            source: sorted((rows[n].inputs["age"], at) for n, at in table.rows.saved().items())
            for source, table in tables.items()
        } == {"1.csv": [("50", 1.5), ("60", 1.5)], "2.csv": [("51", 3.5), ("60", 2.5)]}
        ((number, row),) = stored["b", "pb"].items()
        assert (row.inputs, row.record.cells["image"]) == (second[0][4], "/scan.png")

        score(tx, "b")
        seen = SeenRow(row, {"/scan.png": "tag"}, -(2**63))
        save_tables(tx, [SeenTable("3.csv", "", {("b", "pb"): seen}, {}, {})], 1)
        assert list(marked_rows(tx, "b", 1)) == [("b", number, seen.mark, seen.files)]
        assert [mark for _, _, mark, _ in marked_rows(tx, "b", 2)] == [None]
        score(tx, "b")
        assert [mark for _, _, mark, _ in marked_rows(tx, "b", 1)] == [None]

        assert erase_rows(tx, ["pa"])[1] == {"1.csv", "2.csv"}
        assert list(stored_rows(tx, "ab")) == [("b", "pb")]
        assert {n for table in known_tables(tx).values() for n in table.rows.saved()} == {number}

        record_live(tx, live_basis(tx, 1), None)
        assert recorded_live(tx, live_basis(tx, 1)).live is None
        assert recorded_live(tx, live_basis(tx, 2)) is None
