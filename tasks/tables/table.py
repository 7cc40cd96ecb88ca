"""The one reader of every table: cohorts, cases to score and outcomes."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from thyroflow.tasks.core.errors import InputError, printable
from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.tables.delimited import read_delimited
from thyroflow.tasks.tables.frames import read_frame, read_parquet
from thyroflow.tasks.tables.limits import check_bytes
from thyroflow.tasks.tables.raw_table import RawTable, misaligned, without_footer

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet")
"""What marks a file as a table. One that is named outright may also end in .txt."""

Source: TypeAlias = Path | pd.DataFrame

_UNNAMED = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True)
class Table:
    """Named columns of text."""

    name: str
    headers: Sequence[str]
    columns: Sequence[list[str]]
    rows: Sequence[int]
    """Each row's number, as a spreadsheet shows it."""
    delimiter: str | None = None
    sheet: str | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why a row's cells cannot be trusted, by its position."""
    footer: Sequence[int] = ()
    """The numbers of the rows that were left out as totals or remarks."""
    code_page: str | None = None
    """What a text file that is not Unicode was read with."""

    @property
    def encoding_hint(self) -> str:
        """For a message about headers or labels, after a space; empty if none can be garbled."""
        if self.code_page is None:
            return ""
        return (
            f" The table is not UTF-8 and was read as {self.code_page}. If its text is garbled, "
            'set encoding under [cohort], as in encoding = "cp949".'
        )

    def place(self, position: int) -> str:
        return f"{printable(self.name)} row {self.rows[position]}"

    def matches(self, header: str) -> list[int]:
        """The positions of the columns so named, or else so named in another case or spacing."""
        alike = self._by_key.get(header_key(header), [])
        return [each for each in alike if self.headers[each] == header] or alike

    def differ(self, positions: list[int]) -> bool:
        """Whether these columns are more than copies of one another."""
        return any(self.columns[other] != self.columns[positions[0]] for other in positions[1:])

    def without_faults(self, but: Collection[int]) -> Self:
        """Blank where a row is out of line, lest a name that slipped be taken for a category."""
        columns = [
            cells if at in but else ["" if n in self.faults else c for n, c in enumerate(cells)]
            for at, cells in enumerate(self.columns)
        ]
        return replace(self, columns=columns)

    @cached_property
    def _by_key(self) -> Mapping[str, list[int]]:
        positions = defaultdict(list)
        for position, header in enumerate(self.headers):
            positions[header_key(header)].append(position)
        return positions


def read_table(
    source: Source,
    wanted: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """The `wanted` headers tell the header from a title, and the cases from other sheets."""
    if isinstance(source, pd.DataFrame):
        raw = read_frame(source, "the table")
        rows, footer = raw.rows, list[int]()
    else:
        raw = _read_file(source, set(map(header_key, wanted)), sheet, encoding)
        rows, footer = without_footer(raw)
    if not rows:
        raise InputError(f"{raw.name} has no rows under its header. Add a row for each case.")
    columns = zip_longest(raw.header, *(cells for _, cells in rows), fillvalue="")
    named = [
        column for column in islice(columns, len(raw.header)) if not _UNNAMED.fullmatch(column[0])
    ]
    return Table(
        raw.name,
        [" ".join(column[0].split()) for column in named],
        [list(column[1:]) for column in named],
        [number for number, _ in rows],
        raw.delimiter,
        raw.sheet,
        misaligned(raw, rows),
        footer,
        raw.code_page,
    )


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
