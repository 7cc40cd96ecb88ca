"""Numbers written with a decimal point or comma, and with or without thousands marks."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Literal, NamedTuple

from thyroflow.tasks.tables.cells import Exact

Mark = Literal[".", ","]

_PLAIN = re.compile(r"[+-]?(?:\d++([.,])?\d*+|([.,])\d++)(?:[eE][+-]?\d+)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?")
_DIGITS_AND_POINTS = re.compile(r"[0-9.eE+-]*")


class Numeral(NamedTuple):
    """What one cell says by itself."""

    value: float
    """Where the cell is in doubt, the reading with decimals."""
    decimal: str = ""
    thousands: str = ""
    doubt: str = ""
    """The mark in a cell such as 1,234, which may be either."""


def numeral(cell: str) -> Numeral | None:
    exact = type(cell) is Exact
    if not cell.isascii():
        # Only widths and spaces are folded: NFKC would also turn 10² into 102.
        cell = "".join(_narrow(character) for character in cell)
    if plain := _PLAIN.fullmatch(cell):
        value, mark = float(cell.replace(",", ".")), plain[1] or plain[2]
        if not math.isfinite(value):
            return None
        if exact or not mark:
            return Numeral(value)
        return Numeral(value, "", "", mark) if _EITHER.fullmatch(cell) else Numeral(value, mark)
    if grouped := _GROUPED.fullmatch(cell):
        whole, thousands, decimal, fraction = grouped.groups("")
        value = float(f"{whole.replace(thousands, '')}.{fraction}")
        return Numeral(value, decimal, thousands) if math.isfinite(value) else None
    return None


def plain_numbers(cells: Collection[str]) -> list[float] | None:
    """Each cell's `numeral` value, many times faster, if all are spelt as programs spell them."""
    if not _DIGITS_AND_POINTS.fullmatch("".join(cells)):
        return None
    try:
        values = list(map(float, cells))
    except ValueError:
        return None
    return values if all(map(math.isfinite, values)) else None


def non_numbers(cells: Iterable[str]) -> list[str]:
    return [cell for cell in filterfalse(_PLAIN.fullmatch, cells) if cell and not numeral(cell)]


def _narrow(character: str) -> str:
    if character in "−–":
        return "-"
    plain = character.isspace() or unicodedata.east_asian_width(character) == "F"
    return unicodedata.normalize("NFKC", character) if plain else character


def in_thousands(found: Numeral) -> float:
    return float(round(found.value * 1000))


@dataclass(frozen=True)
class Notation:
    """What is known about how one table writes its numbers."""

    cells: Callable[[], Iterable[str]]
    """Its cells, which are looked at only if a column does not settle the matter itself."""
    delimiter: str | None
    stated: Mark | None
    """The study's `decimal`."""
    usual: Mark | None
    """The decimal mark of the cohort."""

    @cached_property
    def marks(self) -> set[str]:
        """The marks that are certainly decimal somewhere in the table."""
        texts = {cell for cell in self.cells() if type(cell) is not Exact}
        return {
            mark
            for mark in ".,"
            if any((n := numeral(text)) and n.decimal == mark for text in texts if mark in text)
        }

    def values(self, column: list[Numeral | None]) -> list[float | None]:
        """None where a cell is no number, and NaN where it can be read both ways."""
        doubts = {found.doubt for found in column if found} - {""}
        decimal = {mark: self._is_decimal(mark, column) for mark in doubts} | {"": True}
        return [_value(found, decimal[found.doubt]) if found else None for found in column]

    def _is_decimal(self, mark: str, column: list[Numeral | None]) -> bool | None:
        """A mark is taken for thousands only on its own column's word or the study's."""
        as_decimal = any(found and found.decimal == mark for found in column)
        as_thousands = any(found and found.thousands == mark for found in column)
        if as_decimal != as_thousands:
            return as_decimal
        if self.stated:
            contradicted = self.marks and self.stated not in self.marks
            return None if contradicted else mark == self.stated
        if as_decimal or any(found and found.decimal for found in column):
            return None
        if mark == "." and self.delimiter == "," and self.marks != {","}:
            return True
        usual = self.usual or ("" if self.delimiter == ";" else ".")
        return (self.marks or {usual}) == {mark} or None


def _value(found: Numeral, is_decimal: bool | None) -> float:
    if is_decimal is None:
        return math.nan
    return found.value if is_decimal else in_thousands(found)
