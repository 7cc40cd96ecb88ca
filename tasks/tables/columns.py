"""A table's columns under the study's names, as IDs, numbers, labels and dates."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from itertools import chain
from typing import Self

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, matching, quoted, suggestion
from thyroflow.tasks.tables.cells import (
    SPREADSHEET_ERRORS,
    Exact,
    Unsaved,
    all_spelt,
    is_blank,
    spelt,
)
from thyroflow.tasks.tables.dates import numbered, order_of, written, year_may_lead
from thyroflow.tasks.tables.labels import label_key, labels_of
from thyroflow.tasks.tables.numerals import Notation, in_thousands
from thyroflow.tasks.tables.quantities import (
    Reading,
    quantity,
    read_numbers,
    unit_in_header,
    unit_key,
)
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source, read_table
from thyroflow.tasks.tables.text_table import Table

IDS = ("case_id", "patient_id")
NODULE_ID = "nodule_id"
ALL_IDS = (*IDS, NODULE_ID)

_SAMPLE_CELLS = 50_000
"""Enough to show a table's decimal mark."""
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d", re.IGNORECASE)
_OPEN_SIDE = {"<": -math.inf, ">": math.inf}
_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)$")


class Columns:
    """A fault of a whole column raises `InputError`; that of one cell goes to `problems`."""

    def __init__(self, table: Table, schema: TableSchema, others: Iterable[str] = ()) -> None:
        """`others` are the method's columns. Like IDs, no wildcard gives them missing codes."""
        self.table, self.schema = table, schema
        self.table = table = _without_codes(table, self._missing_codes((*ALL_IDS, *others)))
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
        self._sound: set[str] = set()
        self._readings: dict[int, Reading] = {}
        self._accepted: dict[int, set[str]] = {}
        """By position, the cells with a bound or a unit that were taken for their numbers."""

    @classmethod
    def read(cls, source: Source, schema: TableSchema, others: Sequence[str] = ()) -> Self:
        names = (*IDS, schema.outcome, *schema.needed, *schema.columns.values(), *others)
        ids = (*IDS, *(schema.columns.get(name, name) for name in IDS))
        return cls(read_table(source, names, schema.sheet, schema.encoding, ids), schema, others)

    def _missing_codes(self, spared: Iterable[str]) -> dict[int, set[str]]:
        apart = {at for name in spared for at in self.positions(name)}
        codes = defaultdict[int, set[str]](set)
        for pattern, labels in self.schema.missing.items():
            names = matching(pattern, (*self.table.headers, *self.schema.columns))
            found = {at for name in names for at in self.positions(name)} - apart
            for at in found.union(self.positions(pattern)):
                codes[at].update(map(label_key, labels))
        return codes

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
        if name in self._sound:
            return cells
        if self.table.has(Unsaved, cells):
            raise self.error(
                list(map(type, cells)).index(Unsaved),
                name,
                "the workbook holds a formula but not its result. Open it in Excel and save it.",
            )
        if SPREADSHEET_ERRORS.isdisjoint(cells):
            self._sound.add(name)
            return cells
        for row, cell in enumerate(cells):
            if cell in SPREADSHEET_ERRORS:
                self.reject(row, name, f"{cell} is a formula's error. Correct or empty the cell.")
        return cells

    def ids(self, name: str) -> list[str]:
        cells = self.cells(name)
        joined = "".join(cells)
        if joined.isascii() and "+" not in joined and not self.table.has(Exact, cells):
            return cells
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

    def reading(self, position: int) -> Reading:
        if position not in self._readings:
            self._readings[position] = read_numbers(self.table.columns[position], self.notation)
        return self._readings[position]

    def values(self, position: int) -> list[float | None]:
        return self.reading(position).values

    def numbers(self, name: str, *, bounds: bool = True) -> list[float | None]:
        """A bound is read as its number, where `bounds` are allowed."""
        cells, position = self.cells(name), self.position(name)
        reading, unit = self.reading(position), self._unit(name)
        wrong = dict.fromkeys(reading.texts - SPREADSHEET_ERRORS, "is not a number")
        for cell, found in reading.marked.items():
            if found.bound and not bounds:
                wrong[cell] = "is a bound, and this column needs an exact number"
            elif found.unit and unit_key(found.unit) != unit_key(unit):
                wrong[cell] = f"is not a number in {unit}" if unit else "is not a bare number"
        values = list(reading.values)
        for row, cell in enumerate(cells if wrong or reading.in_doubt else ()):
            if cell in wrong:
                self.reject(row, name, f"{quoted(cell)} {wrong[cell]}. Correct or empty the cell.")
                values[row] = None
            elif math.isnan(values[row] or 0):
                raise self.error(
                    row,
                    name,
                    f"{quoted(cell)} could be {both_readings(cell)}. Write it with no thousands "
                    'mark or with a fourth decimal, or set decimal = "." or "," under [cohort] '
                    "before training.",
                )
        self._accepted[position] = reading.marked.keys() - wrong.keys()
        return values

    def limits(self, name: str) -> list[float | None]:
        """Numbers to set against a limit or a cut, where <5 lies below 5."""
        values, marked = self.numbers(name), self.reading(self.position(name)).marked
        for row, cell in enumerate(self.cells(name) if marked else ()):
            side = _OPEN_SIDE.get(marked[cell].bound) if cell in marked else None
            if side and (value := values[row]) is not None:
                values[row] = math.nextafter(value, side)
        return values

    def _unit(self, name: str) -> str:
        """The cohort's unit, or else the one in the name that the study gives the column."""
        unit = (
            self.schema.units.get(name)
            or unit_in_header(name)
            or unit_in_header(self.schema.columns.get(name, ""))
        )
        stated = self.table.units.get(self.position(name))
        if unit and stated and unit_key(stated) != unit_key(unit):
            raise InputError(
                f"{self.table.name}, column {self._header(name)} is in {stated}, and the study "
                f"has it in {unit}. Convert the column."
            )
        return unit

    def dates(self, name: str) -> list[date | None]:
        cells = self.cells(name)
        found = {
            cell: written(_COMPACT_DATE.sub(r"\1-\2-\3", cell))
            or numbered(cell, self.table.day_zero)
            for cell in set(cells)
        }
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
        cells, reading = self.table.columns[position], self.reading(position)
        if reading.plain is not None:
            # Digits alone may be a code, with leading zeros or more digits than a float has.
            by_cell = dict(zip(reading.plain, all_spelt(reading.plain.values()), strict=True))
            by_cell |= {cell: str(cell) for cell in filter(str.isdigit, reading.plain)}
            return list(map(by_cell.get, cells, cells))
        accepted = self._accepted.get(position, ())
        marked = {cell: each for cell, each in reading.marked.items() if cell in accepted}
        texts = reading.texts | (reading.marked.keys() - marked.keys())
        found = {cell: each for cell in texts if (each := written(cell))}
        order = order_of(found.values(), self.schema.dates)
        respelt = {cell: str(cell) for cell in texts} | {
            cell: f"{day}{each.time}" for cell, each in found.items() if (day := each.read(order))
        }

        def spelling(cell: str, value: float | None) -> str:
            if cell in respelt or value is None:
                return respelt.get(cell, "")
            if cell.isdigit():
                return str(cell)
            if math.isnan(value):
                return both_readings(cell)
            if each := marked.get(cell):
                return f"{each.bound}{spelt(value)}"
            return spelt(value)

        return list(map(cache(spelling), cells, reading.values))


def both_readings(cell: str) -> str:
    found = quantity(cell)
    assert found is not None
    return f"{spelt(found.number.value)} or {spelt(in_thousands(found.number))}"


def _without_codes(table: Table, codes: Mapping[int, set[str]]) -> Table:
    columns = list(table.columns)
    for at, keys in codes.items():
        coded = {cell for cell in set(columns[at]) if label_key(cell) in keys}
        columns[at] = ["" if cell in coded else cell for cell in columns[at]]
    return replace(table, columns=columns)
