"""The one reader of every table: cohorts, cases to score and outcomes."""

import re
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import header_key, listed
from thyroflow.tasks.tables.delimited import read_delimited
from thyroflow.tasks.tables.frames import read_frame, read_parquet
from thyroflow.tasks.tables.limits import check_bytes, check_shape
from thyroflow.tasks.tables.raw_table import RawTable, Row, misaligned, units_row, without_footer
from thyroflow.tasks.tables.redcap import joined_forms
from thyroflow.tasks.tables.text_table import Table

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet")
"""What marks a file as a table. One that is named outright may also end in .txt."""

Source: TypeAlias = Path | pd.DataFrame

_UNNAMED = re.compile(r"|Unnamed: \d+")


def read_table(
    source: Source,
    wanted: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    ids: Sequence[str] = (),
) -> Table:
    """The `wanted` headers tell the header from a title, and the cases from other sheets.

    The `ids` tell a case from a row of units or totals.
    """
    keys, id_keys = set(map(header_key, wanted)), set(map(header_key, ids))
    is_frame = isinstance(source, pd.DataFrame)
    raw = read_frame(source, "the table") if is_frame else _read_file(source, keys, sheet, encoding)
    id_positions = [at for at, header in enumerate(raw.header) if header_key(header) in id_keys]
    rows, footer = (raw.rows, []) if is_frame else without_footer(raw, id_positions)
    notes = [f"Left out as totals or remarks: row {listed(map(str, footer))}."] if footer else []
    if units := units_row(rows, id_positions or [0]):
        notes.append(f"Row {rows[0][0]} is read as the units of its columns.")
        rows = rows[1:]
    if not rows:
        raise InputError(f"{raw.name} has no rows under its header. Add a row for each case.")
    named = [at for at, header in enumerate(raw.header) if not _UNNAMED.fullmatch(header)]
    numbers: Sequence[int] = [number for number, _ in rows]
    if raw.columns:
        numbers, first = range(numbers[0], numbers[-1] + 1), raw.rows[0][0]
    check_shape(raw.name, len(numbers), len(named))
    table = Table(
        raw.name,
        [" ".join(raw.header[at].split()) for at in named],
        [raw.columns[at][numbers[0] - first : numbers[-1] - first + 1] for at in named]
        if raw.columns
        else _columns(rows, named),
        numbers,
        raw.delimiter,
        raw.sheet,
        misaligned(raw, rows),
        notes,
        raw.code_page,
        {new: units[at] for new, at in enumerate(named) if at in units},
        raw.day_zero,
    )
    if not raw.delimiter:  # These formats store a text once, however many cells hold it.
        check_bytes(f"{raw.name}, unpacked,", sum(sum(map(len, each)) for each in table.columns))
    return joined_forms(table, keys)


def _columns(rows: list[Row], positions: list[int]) -> list[list[str]]:
    lines = [cells for _, cells in rows]
    shortest = min(map(len, lines))
    return [
        list(map(itemgetter(at), lines))
        if at < shortest
        else [cells[at] if at < len(cells) else "" for cells in lines]
        for at in positions
    ]


def _read_file(path: Path, wanted: set[str], sheet: str | None, encoding: str | None) -> RawTable:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the table's name and folder.")
    if suffix not in (*TABLE_SUFFIXES, ".txt"):
        raise InputError(f"{path.name} is in no known format. Save it as .xlsx, .csv or .parquet.")
    check_bytes(path.name, path.stat().st_size)
    try:
        if suffix == ".parquet":
            return read_parquet(path)
        if suffix in (".xlsx", ".xlsm"):
            # Importing openpyxl takes longer than reading a cohort from CSV.
            from thyroflow.tasks.tables.workbook import read_workbook

            return read_workbook(path, wanted, sheet)
        return read_delimited(path, wanted, encoding)
    except PermissionError:
        raise InputError(
            f"{path.name} may not be read. Close it in other programs and check its permissions."
        ) from None
