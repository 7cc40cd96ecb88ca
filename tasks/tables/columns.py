"""A table's columns under the study's names, as IDs, numbers, labels and dates."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import chain
from typing import Self

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, quoted, suggestion
from thyroflow.tasks.tables.cells import SPREADSHEET_ERRORS, Exact, Unsaved, is_blank, spelt
from thyroflow.tasks.tables.dates import order_of, written, year_may_lead
from thyroflow.tasks.tables.labels import labels_of
from thyroflow.tasks.tables.numerals import Notation, in_thousands, numeral
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source, Table, read_table

IDS = ("case_id", "patient_id")
NODULE_ID = "nodule_id"
ALL_IDS = (*IDS, NODULE_ID)

_SAMPLE_CELLS = 50_000
"""Enough to show a table's decimal mark."""
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)$")


class Columns:
    """A fault of a whole column raises `InputError`; that of one cell goes to `problems`."""

    def __init__(self, table: Table, schema: TableSchema) -> None:
        self.table, self.schema = table, schema
        if table.faults:
            ids = {position for name in IDS for position in self.positions(name)}
            self.table = table = table.without_faults(but=ids)
        self.problems: dict[int, list[str]] = {row: [why] for row, why in table.faults.items()}
        sample = _SAMPLE_CELLS // max(len(table.columns), 1)
        self.notation = Notation(
            lambda: chain.from_iterable(column[:sample] for column in table.columns),
            table.delimiter,
            schema.decimal,
            schema.usual_decimal,
        )
        self._values: dict[int, list[float | None]] = {}

    @classmethod
    def read(cls, source: Source, schema: TableSchema, others: Iterable[str] = ()) -> Self:
        """`others` are further names that mark the header."""
        names = (*IDS, schema.outcome, *schema.needed, *schema.columns.values(), *others)
        return cls(read_table(source, names, schema.sheet, schema.encoding), schema)

    def __len__(self) -> int:
        return len(self.table.rows)

    def __contains__(self, name: str) -> bool:
        return bool(self.positions(name))

    def positions(self, name: str) -> list[int]:
        # Our own output tables have patient_id where the cohort has the header mapped to it.
        return self.table.matches(self.schema.columns.get(name, name)) or self.table.matches(name)

    def position(self, name: str) -> int:
        first, *others = self.positions(name)
        if self.table.differ([first, *others]):
            raise InputError(
                f"{self.table.name} has {len(others) + 1} columns named "
                f"{quoted(self.table.headers[first])}. Rename or remove all but one."
            )
        return first

    def require(self, names: Iterable[str]) -> None:
        missing = [self.schema.columns.get(name, name) for name in names if name not in self]
        if missing := list(dict.fromkeys(missing)):
            raise InputError(
                f"{self.table.name} has no column {listed(map(quoted, missing))}."
                f"{suggestion(missing[0], self.table.headers)} "
                f"Its columns are {listed(self.table.headers, 30)}. Add or rename the column, "
                f"or give its header under [cohort.columns].{self.table.encoding_hint}"
            )

    def reject(self, row: int, name: str, cause: str) -> None:
        problem = f"column {self._header(name)}: {cause}"
        if row not in self.table.faults and problem not in self.problems.setdefault(row, []):
            self.problems[row].append(problem)

    def error(self, row: int, name: str, cause: str) -> InputError:
        return InputError(f"{self.table.place(row)}, column {self._header(name)}: {cause}")

    def _header(self, name: str) -> str:
        return self.table.headers[self.position(name)] if name in self else name

    def cells(self, name: str) -> list[str]:
        cells = self.table.columns[self.position(name)]
        if Unsaved in (kinds := list(map(type, cells))):
            raise self.error(
                kinds.index(Unsaved),
                name,
                "the workbook holds a formula but not its result. Open it in Excel and save it.",
            )
        if SPREADSHEET_ERRORS.isdisjoint(cells):
            return cells
        for row, cell in enumerate(cells):
            if cell in SPREADSHEET_ERRORS:
                self.reject(row, name, f"{cell} is a formula's error. Correct or empty the cell.")
        return cells

    def ids(self, name: str) -> list[str]:
        cells = self.cells(name)
        for row, cell in enumerate(cells):
            if _ROUNDED_ID.fullmatch(cell) or (type(cell) is Exact and written(cell)):
                self.reject(
                    row,
                    name,
                    f"a spreadsheet has turned the ID into {quoted(cell)}. "
                    "Format the column as text and enter the ID again.",
                )
        return [str(unicodedata.normalize("NFC", cell)) for cell in cells]

    def labels(self, name: str, known: Iterable[str]) -> list[str | None]:
        known, code_page = tuple(known), self.table.code_page
        labels = labels_of(self.cells(name), known)
        # A code page that cannot spell the study's labels is the wrong one.
        if code_page and any(k.encode(code_page, "ignore").decode(code_page) != k for k in known):
            for row, label in enumerate(labels):
                if label and not label.isascii() and label not in known:
                    cause = f"{quoted(label)} is none of {listed(map(quoted, known))}."
                    raise self.error(row, name, cause + self.table.encoding_hint)
        return labels

    def values(self, position: int) -> list[float | None]:
        """A column's numbers: None for any other cell, NaN for one that reads both ways."""
        if position not in self._values:
            cells = self.table.columns[position]
            # An exact 1.234 and a typed one are equal as text, and must not share a reading.
            distinct = list(dict.fromkeys(zip(cells, map(type, cells), strict=True)))
            values = self.notation.values([numeral(cell) for cell, _ in distinct])
            read: Mapping[tuple[str, type], float | None] = dict(zip(distinct, values, strict=True))
            self._values[position] = [read[cell, type(cell)] for cell in cells]
        return self._values[position]

    def numbers(self, name: str) -> list[float | None]:
        cells, values = self.cells(name), self.values(self.position(name))
        for row, value in enumerate(values):
            if value is None:
                if not is_blank(cells[row]) and cells[row] not in SPREADSHEET_ERRORS:
                    cause = f"{quoted(cells[row])} is not a number. Correct or empty the cell."
                    self.reject(row, name, cause)
            elif math.isnan(value):
                raise self.error(
                    row,
                    name,
                    f"{quoted(cells[row])} could be {both_readings(cells[row])}. Write it with no "
                    f'thousands mark or with a fourth decimal ("{cells[row]}0"), or set '
                    'decimal = "." or "," under [cohort] before training.',
                )
        return values

    def dates(self, name: str) -> list[date | None]:
        cells = self.cells(name)
        found = {cell: written(_COMPACT_DATE.sub(r"\1-\2-\3", cell)) for cell in set(cells)}
        order = order_of(found.values(), self.schema.dates)
        if not self.schema.dates and year_may_lead(found):
            raise self.error(0, name, "the year could stand first or last. Give it four digits.")
        days = []
        for row, cell in enumerate(cells):
            each = found[cell]
            days.append(each.read(order) if each else None)
            if each and not days[-1]:
                raise self.error(
                    row,
                    name,
                    f"{quoted(cell)} could be {each.day_first:%d %B %Y} or "
                    f"{each.month_first:%d %B %Y}, and the column does not settle which. Write "
                    'dates as 2025-01-31, or set dates = "day-first" or "month-first" under '
                    "[cohort].",
                )
            if not each and not is_blank(cell):
                self.reject(row, name, f"{quoted(cell)} is not a date. Write it as 2025-01-31.")
        return days

    def canonical(self, position: int) -> list[str]:
        """A column with its numbers and dates in one spelling, whatever it is used for."""
        cells, values = self.table.columns[position], self.values(position)
        texts = {cell for cell, value in zip(cells, values, strict=True) if value is None}
        found = {cell: each for cell in texts if (each := written(cell))}
        order = order_of(found.values(), self.schema.dates)
        respelt = {cell: "" if is_blank(cell) else str(cell) for cell in texts} | {
            cell: f"{day}{each.time}" for cell, each in found.items() if (day := each.read(order))
        }
        return [
            respelt[cell] if value is None else _number(cell, value)
            for cell, value in zip(cells, values, strict=True)
        ]


def both_readings(cell: str) -> str:
    found = numeral(cell)
    assert found is not None
    return f"{spelt(found.value)} or {spelt(in_thousands(found))}"


def _number(cell: str, value: float) -> str:
    if cell.isdigit():
        return str(cell)  # It may be a code, with leading zeros or more digits than a float has.
    return both_readings(cell) if math.isnan(value) else spelt(value)
