"""Tables saved as Excel workbooks."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import folded, listed, quoted
from thyroflow.tasks.tables.cells import Exact, Unsaved, cell_of
from thyroflow.tasks.tables.limits import MAX_LINES, check_shape, check_spread
from thyroflow.tasks.tables.raw_table import HEAD_ROWS, RawTable, Row, find_header
from thyroflow.tasks.tables.workbook_parts import cells_only, damaged, unpack, unsupported

_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}[1-9]\d{0,6}:[A-Z]{1,3}[1-9]\d{0,6})"')
_FORMULA = re.compile(rb"<(?:\w{1,20}:)?f[ >]")
_TO_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_FILLED_CELL_END = (b"</v>", b"</is>")
# Only control characters whose code has a letter: tile_x0010_y0020.png is a file's name.
_ESCAPED = re.compile(r"_x(00[01][A-Fa-f])_")

_Line = tuple[int, list[tuple[object, str, str]]]
"""A row's number, and each cell's value, type and, for a whole number, format."""


def read_workbook(path: Path, wanted: Collection[str], sheet_name: str | None) -> RawTable:
    """The sheet of that name if there is one, or else the one that has the wanted columns."""
    name, parts = path.name, unpack(path.read_bytes(), path.name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions that are not read.
        with _parsing(name):
            content = cells_only(parts)
        with _opened(content, name, results=True) as book:
            sheet = _choose(book.worksheets, name, wanted, sheet_name)
            xml = parts[sheet._worksheet_path]
            rows = _all_rows(sheet, xml, name)
        if _FORMULA.search(xml):
            uncalculated = bool(_TO_RECALCULATE.search(parts.get("xl/workbook.xml", b"")))
            with _opened(content, name, results=False) as formulas:
                twin = formulas.worksheets[book.worksheets.index(sheet)]
                _mark_unsaved(rows, _cells(twin, name), uncalculated)
    _fill_merged(rows, xml, name)
    filled = [row for row in rows if any(row[1])]
    position, _ = find_header(filled[:HEAD_ROWS], wanted)
    header, below = filled[position][1], filled[position + 1 :]
    return RawTable(name, header, below, sheet=sheet.title, day_zero=book.epoch.date())


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    """For calls into openpyxl, which lets any kind of exception out."""
    try:
        yield
    except MemoryError:
        raise
    except ParseError as error:
        raise damaged(name) from error
    except Exception as error:
        raise unsupported(name, "is not laid out as Excel writes one") from error


def _opened(content: BytesIO, name: str, *, results: bool) -> closing[Any]:
    with _parsing(name):
        return closing(load_workbook(content, read_only=True, data_only=results, keep_links=False))


def _choose(sheets: list[Any], name: str, wanted: Collection[str], sheet_name: str | None) -> Any:
    named = [sheet for sheet in sheets if folded(sheet.title) == folded(sheet_name or "")]
    fits = {}
    for sheet in named or [sheet for sheet in sheets if sheet.sheet_state == "visible"]:
        if head := list(islice((row for row in _rows(sheet, name) if any(row[1])), HEAD_ROWS)):
            position, matches = find_header(head, wanted)
            width = sum(map(bool, head[position][1]))
            fits[sheet] = (matches, len(head) > position + 1, 0 if matches else width)
    if not fits:
        raise InputError(f"{name} is empty. It needs a header and a row for each case.")
    best = [sheet for sheet, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]][0]:
        raise InputError(
            f"{name}: the sheets {listed(quoted(sheet.title) for sheet in best)} all have the "
            "study's columns. Keep the cases on one sheet, or set sheet under [cohort]."
        )
    return best[0]


def _all_rows(sheet: Any, xml: bytes, name: str) -> list[Row]:
    # Counting filled rows in the sheet's text is a hundred times faster than reading them.
    filled = sum(any(end in row for end in _FILLED_CELL_END) for row in xml.split(b"</row>"))
    check_shape(name, filled - 1, sum(map(xml.count, _FILLED_CELL_END)) // max(filled, 1))
    return list(_rows(sheet, name))


def _cells(sheet: Any, name: str) -> Iterator[_Line]:
    sheet.reset_dimensions()  # Programs other than Excel often state them wrongly.
    rows, places = enumerate(islice(sheet.iter_rows(), MAX_LINES + 1), start=1), 0
    filled = ((number, row) for number, row in rows if row or number > MAX_LINES)
    while True:
        with _parsing(name):
            number, row = next(filled, (0, ()))
            cells = [
                (cell.value, cell.data_type, cell.number_format if type(cell.value) is int else "")
                for cell in row
            ]
        check_spread(name, number, places := places + len(cells))
        if not cells:
            return
        yield number, cells


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    for number, cells in _cells(sheet, name):
        yield number, [_cell(*cell) for cell in cells]


def _cell(value: object, kind: str, number_format: str) -> str:
    if value is None:
        return Exact("") if kind == "str" else ""  # A formula's saved result may be empty text.
    if type(value) is int and value >= 0 and not number_format.strip("0"):
        return Exact(str(value).zfill(len(number_format)))  # 7 that is shown as 007.
    if isinstance(value, str) and "_x00" in value:
        value = _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value)
    return cell_of(value)


def _mark_unsaved(rows: list[Row], formulas: Iterator[_Line], uncalculated: bool) -> None:
    """A library that cannot calculate saves no result, or 0 and a request to recalculate."""
    by_number, results = dict(rows), defaultdict[int, list[list[str]]](list)
    for number, cells in formulas:
        for position in (at for at, (_, kind, _) in enumerate(cells) if kind == "f"):
            results[position].append(by_number[number])
    for position, lines in results.items():
        dummies = uncalculated and all(line[position] in ("0", "") for line in lines)
        for line in lines:
            cell = line[position]
            if (dummies and cell) or (not cell and type(cell) is not Exact):
                line[position] = Unsaved("=")


def _fill_merged(rows: list[Row], xml: bytes, name: str) -> None:
    """A cell merged downwards, such as a patient's ID beside two nodules, holds for each row."""
    numbers, places = [number for number, _ in rows], 0
    for reference in _MERGE.findall(xml):
        left, top, _, bottom = range_boundaries(reference.decode())
        merged = rows[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
        check_spread(name, 0, places := places + len(merged) * left)
        if not merged or merged[0][0] != top or len(merged[0][1]) < left:
            continue
        for _, cells in merged[1:]:
            if any(cells):
                cells.extend([""] * (left - len(cells)))
                cells[left - 1] = merged[0][1][left - 1]
