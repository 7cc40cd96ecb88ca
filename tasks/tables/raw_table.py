"""Finding the table on a sheet, below its title and above its footnotes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.dates import DAY_ZERO
from thyroflow.tasks.tables.numerals import non_numbers, numeral
from thyroflow.tasks.tables.quantities import known_unit, quantity

HEAD_ROWS = 50
"""How many filled rows are searched for the header."""

Row = tuple[int, list[str]]
"""The number that a spreadsheet shows beside it, and its cells."""

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median)( ?:| ?\(.*\))?", re.I)
_BELOW_SUMMARY = ("sd", "n", "count", "min", "max")
"""By themselves these could be a patient's initials or name."""
_NO_UNIT = ("-", "–", "[-]", "(-)")
_NO_ID = re.compile(r"\W*(units?|id|text|string|number|none)?\W*", re.I)


@dataclass(frozen=True)
class RawTable:
    """A header and the filled rows under it."""

    name: str
    header: list[str]
    rows: list[Row]
    delimiter: str | None = None
    sheet: str | None = None
    code_page: str | None = None
    day_zero: date = DAY_ZERO
    columns: list[list[str]] | None = None
    """All its cells, if every row is whole. `rows` then has only those that may be no cases."""

    def with_columns(self, columns: list[list[str]], first: int) -> Self:
        count = len(columns[0])
        ends = sorted({*range(count)[:HEAD_ROWS], *range(count)[-2 * HEAD_ROWS :]})
        rows = [(first + at, [cells[at] for cells in columns]) for at in ends]
        return replace(self, rows=rows, columns=columns)


def find_header(head: Sequence[Row], wanted: Collection[str]) -> tuple[int, int]:
    """The header's position in `head`, and how many of the `wanted` header keys it has.

    Where no row has any, it is the first row of names that is about as wide as the table.
    """
    names = [set(map(header_key, non_numbers(cells))) for _, cells in head]
    matches = [sum(key in wanted for key in keys) for keys in names]
    widths = sorted(sum(map(bool, cells)) for _, cells in head)
    wide = 0.75 * widths[len(widths) * 3 // 4]
    best = max(range(len(head)), key=lambda row: (matches[row], len(names[row]) >= wide))
    return best, matches[best]


def units_row(rows: list[Row], ids: Collection[int]) -> dict[int, str]:
    """By position, the units in the first row, if it has no ID and no number of its own."""
    first = rows[0][1] if rows else []
    named = [cell for at, cell in enumerate(first) if at in ids and not is_blank(cell)]
    if not all(map(_NO_ID.fullmatch, named)) or any(map(numeral, first)):
        return {}
    below = [cells for _, cells in rows[1:HEAD_ROWS]]
    return {
        at: known_unit(cell)
        for at, cell in enumerate(first)
        if (known_unit(cell) or cell in _NO_UNIT)
        and any(at < len(cells) and quantity(cells[at]) for cells in below)
    }


def without_footer(raw: RawTable, ids: Collection[int]) -> tuple[list[Row], list[int]]:
    """The rows of cases, and the numbers of the totals and remarks that follow them."""
    # Files that were joined repeat the header.
    rows = [row for row in raw.rows if any(row[1]) and row[1] != raw.header]
    width, end = sum(map(bool, raw.header)), len(rows)
    for position in range(len(rows) - 1, max(0, len(rows) - HEAD_ROWS), -1):
        number, cells = rows[position]
        filled = [cell for cell in cells if cell]
        words = len(filled[0].split())
        apart = number > rows[position - 1][0] + 1
        remark = width > 2 and (
            (len(filled) == 1 and (words > 2 or filled[0][0] in "#*("))
            or (len(filled) <= 2 and filled[0].endswith(":"))
            or (len(filled) == 1 and apart and words > 1)
        )
        if not remark and _is_case(rows, position, ids):
            break
        if remark or _SUMMARY.fullmatch(filled[0]):
            end = position
        elif filled[0].lower() not in _BELOW_SUMMARY:
            break
    return rows[:end], [number for number, _ in rows[end:]]


def _is_case(rows: list[Row], position: int, ids: Collection[int]) -> bool:
    """Whatever its first cell says: it has an ID after that, or a category of the rows above."""
    _, *others = ((at, cell) for at, cell in enumerate(rows[position][1]) if cell)
    above = [cells for _, cells in rows[max(0, position - HEAD_ROWS) : position]]
    above = [cells for cells in above if not _SUMMARY.fullmatch(next(filter(None, cells)))]
    return any(
        at in ids or (cell.isalpha() and any(cells[at : at + 1] == [cell] for cells in above))
        for at, cell in others
        if not is_blank(cell) and cell.strip("-–")
    )


def misaligned(raw: RawTable, rows: list[Row]) -> dict[int, str]:
    """By position, the lines of a delimited file whose cells may stand under the wrong headers."""
    if raw.delimiter is None or all(len(cells) == len(raw.header) for _, cells in rows):
        return {}
    width = max(position for position, header in enumerate(raw.header) if header) + 1
    short = sum(len(cells) < width for _, cells in rows)
    padded = sum(len(cells) >= width and not cells[width - 1] for _, cells in rows)
    # Some programs leave off a line's last empty cells or add one, but then they always do.
    drops_cells = short > max(1, padded)
    adds_cell = len(rows) > 1 and all(cells[len(raw.header) :] == [""] for _, cells in rows)
    faults = {}
    for position, (_, cells) in enumerate(rows):
        too_long = len(cells) > len(raw.header) and not adds_cell
        if too_long or (len(cells) < width and not drops_cells):
            faults[position] = (
                f"the row has {len(cells)} cells and the header has {len(raw.header)}. "
                "Give it one cell for each column, and quote a value that holds the separator."
            )
    return faults
