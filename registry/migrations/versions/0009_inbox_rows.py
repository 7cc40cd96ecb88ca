"""Each row of the inbox's tables once, and the champion's live performance."""

import json
import struct
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    rows = op.create_table(
        "inbox_rows",
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("cells", sa.LargeBinary(), nullable=False),
        sa.Column("files", sa.LargeBinary(), nullable=True),
        sa.Column("mark", sa.BigInteger(), nullable=True),
        sa.Column("score", sa.Integer(), nullable=True),
        sa.Column("tried", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("study", "number"),
    )
    op.create_index("ix_inbox_rows_case", "inbox_rows", ["study", "case_id"])
    tables = _move_rows(rows)
    op.drop_table("inbox_tables")
    renewed = op.create_table(
        "inbox_tables",
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("rows", sa.LargeBinary(), nullable=False),
        sa.Column("former", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("study", "source"),
    )
    op.bulk_insert(renewed, tables)
    op.create_table(
        "live_performance",
        sa.Column("study", sa.Text(), sa.ForeignKey("studies.name"), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("live", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("study"),
    )


def _move_rows(rows: sa.Table) -> list[dict[str, Any]]:
    """Returns the tables. They have no stamp, so that the next run reads each once more."""
    connection = op.get_bind()
    old = sa.table("inbox_tables", *map(sa.column, ("study", "source", "said")))
    numbers: dict[tuple[str, str, str, str], int] = {}
    tables = []
    for study, source in connection.execute(sa.select(old.c.study, old.c.source)).all():
        own = sa.select(old.c.said).where(old.c.study == study, old.c.source == source)
        said = json.loads(zlib.decompress(connection.execute(own).scalar_one()))
        new, saved = [], {}
        for case, patient, at, version, inputs, record in said:
            cells = json.dumps([{n: record["cells"].get(n) for n in inputs}, record["digests"]])
            if (key := (study, case, patient, cells)) not in numbers:
                numbers[key] = len(numbers) + 1
                ids = {"study": study, "case_id": case, "patient_id": patient}
                packed = zlib.compress(cells.encode())
                new.append(ids | {"number": numbers[key], "version": version, "cells": packed})
            saved[numbers[key]] = at
        if new:
            connection.execute(rows.insert(), new)
        sets = {"rows": _packed(saved), "former": _packed({})}
        tables.append({"study": study, "source": source, "stamp": ""} | sets)
    return tables


def _packed(saved: dict[int, float]) -> bytes:
    """As `RowSet` packs them, with each row as a run of its own."""
    numbers = sorted(saved)
    steps = [number - last for last, number in zip([0, *numbers], numbers, strict=False)]
    values = [*steps, *[1] * len(numbers), *(saved[number] for number in numbers)]
    return zlib.compress(struct.pack(f"<{len(values)}d", *values))
