"""Tables saved as Excel workbooks."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing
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
from thyroflow.tasks.tables.limits import check_bytes, check_shape
from thyroflow.tasks.tables.raw_table import HEAD_ROWS, RawTable, Row, find_header

_DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, LookupError, ValueError, TypeError, OSError)
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_WITHOUT_RESULT = re.compile(rb"(?:</f>|<f [^>]*/>)\s*(?:<v ?/>|<v></v>|</c>)")
_FILLED_CELL_END = (b"</v>", b"</is>")


def read_workbook(path: Path, wanted: Collection[str], sheet_name: str | None) -> RawTable:
    """The sheet of that name if there is one, or else the one that has the wanted columns."""
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions that are not read.
            check_bytes(f"{path.name}, unpacked,", sum(e.file_size for e in archive.infolist()))
            with closing(load_workbook(BytesIO(content), read_only=True, data_only=True)) as book:
                sheet = _choose(book.worksheets, path.name, wanted, sheet_name)
                xml = archive.read(sheet._worksheet_path)
                rows = _all_rows(sheet, xml, path.name)
            if _FORMULA_WITHOUT_RESULT.search(xml):
                _mark_unsaved(rows, content, sheet.title)
    except _DAMAGE as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook: it is damaged, has a password or is in "
            "another format. Open it in Excel and save it as .xlsx with no password."
        ) from error
    _fill_merged(rows, xml)
    filled = [row for row in rows if any(row[1])]
    position, _ = find_header(filled[:HEAD_ROWS], wanted)
    return RawTable(path.name, filled[position][1], filled[position + 1 :], sheet=sheet.title)


def _choose(sheets: list[Any], name: str, wanted: Collection[str], sheet_name: str | None) -> Any:
    named = [sheet for sheet in sheets if folded(sheet.title) == folded(sheet_name or "")]
    fits = {}
    for sheet in named or [sheet for sheet in sheets if sheet.sheet_state == "visible"]:
        sheet.reset_dimensions()  # Programs other than Excel often state them wrongly.
        if head := list(islice((row for row in _rows(sheet) if any(row[1])), HEAD_ROWS)):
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
    return list(_rows(sheet))


def _rows(sheet: Any) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell(cell) for cell in cells]


def _cell(cell: Any) -> str:
    value = cell.value
    if value is None and cell.data_type == "str":
        return Exact("")  # A formula whose saved result is empty text.
    if type(value) is int and value >= 0 and not cell.number_format.strip("0"):
        return Exact(str(value).zfill(len(cell.number_format)))  # 7 that is shown as 007.
    return cell_of(value)


def _mark_unsaved(rows: list[Row], content: bytes, title: str) -> None:
    with closing(load_workbook(BytesIO(content), read_only=True)) as book:
        book[title].reset_dimensions()
        for (_, cells), formulas in zip(rows, book[title].iter_rows(), strict=True):
            for position, formula in enumerate(formulas):
                cell = cells[position]
                if formula.data_type == "f" and not cell and type(cell) is not Exact:
                    cells[position] = Unsaved(formula.value)


def _fill_merged(rows: list[Row], xml: bytes) -> None:
    """A cell merged downwards, such as a patient's ID beside two nodules, holds for each row."""
    for reference in _MERGE.findall(xml):
        left, top, _, bottom = range_boundaries(reference.decode())
        merged = [cells for _, cells in rows[top - 1 : bottom]]
        for cells in merged[1:]:
            if any(cells) and len(merged[0]) >= left:
                cells.extend([""] * (left - len(cells)))
                cells[left - 1] = merged[0][left - 1]
