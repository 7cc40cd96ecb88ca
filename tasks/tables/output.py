"""Writing a table so that text stays text and numbers stay numbers."""

import math
import re
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from pathlib import Path

import pandas as pd

from thyroflow.tasks.core.errors import InputError

OUTPUT_SUFFIXES = (".csv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384

# Text that already starts with apostrophes gets one more, so that reading undoes writing.
_FORMULA = re.compile(r"(?!-[\d.]+$)'*\s*[=+\-@]")


def check_output_suffix(path: Path) -> None:
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(
            f"{path.name}: the suffix chooses the format. End the name in .csv, .xlsx or .parquet."
        )


def write_table(frame: pd.DataFrame, path: Path, suffix: str) -> None:
    """Write `frame` without its index, in the format of `suffix` whatever `path` ends in."""
    writers: dict[str, Callable[[pd.DataFrame, Path], object]] = {
        ".csv": _write_csv,
        ".xlsx": _write_workbook,
        ".parquet": lambda frame, path: frame.to_parquet(path, index=False),
    }
    writers[suffix.lower()](frame, path)


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which an apostrophe keeps a spreadsheet from running text as a formula."""
    guarded = frame.reset_index(drop=True)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = [_guarded(cell) for cell in frame.iloc[:, position]]
            guarded.isetitem(position, pd.Series(cells, dtype=object))
    guarded.columns = [_guarded(name) for name in frame.columns]
    # With this line ending the writer quotes a carriage return inside a cell as well.
    text: str = guarded.to_csv(index=False, lineterminator="\r\n")
    return text


def unguarded(text: str) -> str:
    """A CSV cell as it was before `csv_text` wrote it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    text = csv_text(frame)
    # Excel needs the mark to read anything but ASCII, and scripts are happier without it.
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > _SHEET_ROWS or len(frame.columns) > _SHEET_COLUMNS:
        raise InputError(
            f"The table has {len(frame):,} rows and {len(frame.columns):,} columns, and a workbook "
            f"holds {_SHEET_ROWS:,} and {_SHEET_COLUMNS:,}. Write it as .csv or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("cases")
    sheet.freeze_panes = "A2"

    def stored(value: object) -> object:
        if pd.isna(value) or value == "":
            return None
        if isinstance(value, datetime) and value.tzinfo:
            value = value.isoformat()  # A workbook has no time zones.
        if isinstance(value, float) and math.isinf(value):
            value = str(value)
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in chain([frame.columns], frame.astype(object).itertuples(index=False, name=None)):
        sheet.append([stored(value) for value in row])
    book.save(path)
