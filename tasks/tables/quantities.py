"""Numbers as laboratories report them: with a bound such as <0.01, or with a unit."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from thyroflow.tasks.core.text import folded
from thyroflow.tasks.tables.cells import Exact, is_blank
from thyroflow.tasks.tables.numerals import Notation, Numeral, numeral, plain_numbers

_WORD = r"[^\W\d_]{1,12}[23]?"
_UNIT = rf"[%‰]|°{_WORD}|[x×*]? ?10[\^*]?\d\d?/{_WORD}|/?{_WORD}(?:/{_WORD}){{0,2}}"
_QUANTITY = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥≦≧])? ?(?P<number>[-−+]?[\d.,' ]{{1,24}}?) ?(?P<unit>{_UNIT})?"
)
_NO_UNIT = re.compile(r"[a-e]|[ex]\d|st|nd|rd|th", re.IGNORECASE)  # 4a, 12x3 and 2nd
_SIGNS = {"≤": "<=", "≦": "<=", "≥": ">=", "≧": ">="}
_KNOWN_UNIT = re.compile(
    r"[mcμnd]?[mlg][23]?|kg|cc|hu|kpa|mmhg|%|‰|°c|y|yrs?|years?|months?|weeks?|days?|points?"
    r"|.{0,12}/(?:[mμd]?l|[mc]?m[23]|s|h|min)"
)


class Quantity(NamedTuple):
    number: Numeral
    bound: str
    """One of <, <=, > and >=, or empty."""
    unit: str


def quantity(cell: str) -> Quantity | None:
    if number := numeral(cell):
        return Quantity(number, "", "")
    found = _QUANTITY.fullmatch(_narrow(cell)) if len(cell) < 64 else None
    if not found or _NO_UNIT.fullmatch(found["unit"] or ""):
        return None
    digits, bound = found["number"], found["bound"] or ""
    number = numeral(Exact(digits) if type(cell) is Exact else digits)
    return number and Quantity(number, _SIGNS.get(bound, bound), found["unit"] or "")


def _narrow(cell: str) -> str:
    """With the superscripts of a unit as plain digits, but never those of a number: 10² ."""
    return unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[²³⁰-⁹¹])", "^", cell))


def unit_key(unit: str) -> str:
    return re.sub(r"^u(?=\w)|(?<=/)u(?=l)", "μ", folded(unit).replace(" ", ""))


def known_unit(text: str) -> str:
    """The unit that a cell such as "[mm]" consists of, or else nothing."""
    unit = re.sub(r"^in ", "", text.strip("()[] "))
    return unit if _KNOWN_UNIT.fullmatch(unit_key(unit)) else ""


def unit_in_header(header: str) -> str:
    """As in "size_mm" and "TSH (mU/L)"."""
    _, *words = re.split(r"[ _,(\[]+", header)
    return known_unit(words[-1]) if words else ""


@dataclass(frozen=True)
class Reading:
    """A column as numbers."""

    values: list[float | None]
    """None where a cell holds none, and NaN where it can be read both ways."""
    marked: Mapping[str, Quantity] = field(default_factory=dict)
    """The cells with a bound or a unit."""
    texts: frozenset[str] = frozenset()
    """The cells that are neither numbers nor blanks."""
    in_doubt: bool = False
    plain: Mapping[str, float] | None = None
    """The number in each filled cell, if the column holds nothing else."""


def read_numbers(cells: list[str], notation: Notation) -> Reading:
    filled = list(filter(None, dict.fromkeys(cells)))
    plain = plain_numbers(filled)
    if plain is not None and _points_are_decimal(filled, cells):
        by_cell = dict(zip(filled, plain, strict=True))
        return Reading(list(map(by_cell.get, cells)), plain=by_cell)
    if not any(map(quantity, filled)):
        return Reading([None] * len(cells), texts=frozenset(filterfalse(is_blank, filled)))
    # An exact 1.234 and a typed one are equal as text, and must not share a reading.
    keys = list(zip(cells, map(type, cells), strict=True))
    found = {key: quantity(key[0]) for key in dict.fromkeys(keys)}
    values = notation.values([each and each.number for each in found.values()])
    read = dict(zip(found, values, strict=True))
    return Reading(
        list(map(read.__getitem__, keys)),
        {cell: each for (cell, _), each in found.items() if each and (each.bound or each.unit)},
        frozenset(cell for (cell, _), each in found.items() if not (each or is_blank(cell))),
        any(value is not None and math.isnan(value) for value in values),
    )


def _points_are_decimal(distinct: list[str], cells: list[str]) -> bool:
    """Whether a column of plain numbers settles that none of them is 1.234 for 1234."""
    if "." not in "".join(distinct) or set(map(type, filter(None, cells))) == {Exact}:
        return True
    return any(each and each.decimal for each in map(numeral, distinct))
