"""Tables saved as text."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import read_text, trimmed
from thyroflow.tasks.tables.limits import MAX_LINE_BYTES, MAX_PLACES, check_shape, check_spread
from thyroflow.tasks.tables.output import unguarded
from thyroflow.tasks.tables.raw_table import HEAD_ROWS, RawTable, Row, find_header
from thyroflow.tasks.tables.rectangle import read_columns

_HEAD_CHARACTERS = 2_000_000
_LONG = 2000
_PADDING = '" \t\v\f\x1c\x1d\x1e\x1f'
"""What can leave white space around a cell of ASCII text."""
_FORCED_TEXT = re.compile(r'="([^"]*)"')  # How exports make Excel keep leading zeros.


def read_delimited(path: Path, wanted: Collection[str], encoding: str | None) -> RawTable:
    _check_lines(path)
    text, code_page = read_text(path, encoding)
    text = text.rstrip("\x1a")
    start = text[:_HEAD_CHARACTERS]
    delimiter = max(",;\t|", key=lambda each: _fit(start, each, wanted))
    rows = _rows(text, delimiter, path.name)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{path.name} is empty. It needs a header and a row for each case.")
    position, _ = find_header(head, wanted)
    number, header = head[position]
    # Excel saves formatted rows and columns even when they are empty.
    lines = sum(map(bool, map(str.strip, _lines(text), repeat(f'{delimiter}" \r\n'))))
    check_shape(path.name, lines - position - 1, sum(map(bool, header)))
    raw = RawTable(path.name, header, [], delimiter, code_page=code_page)
    if _LONG <= lines <= MAX_PLACES // len(header) and '"' not in text:
        trim = str.strip if text.isascii() else trimmed
        tidy = (lambda cell: unguarded(trim(cell))) if "'" in text else trim
        if columns := read_columns(text, delimiter, header, number, tidy):
            return raw.with_columns(columns, number + 1)
    return replace(raw, rows=[*head[position + 1 :], *rows])


def _check_lines(path: Path) -> None:
    """From its bytes, a piece at a time, before any of it is held in memory."""
    lines = length = 0
    with path.open("rb") as file:
        while piece := file.read(MAX_LINE_BYTES // 4):
            ends = [at for at in map(piece.rfind, b"\n\r") if at >= 0]
            length = len(piece) - max(ends) if ends else length + len(piece)
            lines += max(map(piece.count, b"\n\r"))
            check_spread(path.name, lines, 0)
            if length > MAX_LINE_BYTES:
                raise InputError(
                    f"{path.name} line {lines + 1:,} has {length:,} or more bytes, and the limit "
                    f"is {MAX_LINE_BYTES:,}. Check that it is a table, with a line for each case."
                )


def _lines(text: str) -> Iterator[str]:
    # StringIO would take four bytes for each character.
    return io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")


def _fit(start: str, delimiter: str, wanted: Collection[str]) -> tuple[int, int]:
    """How many wanted columns this delimiter finds, and how wide a header."""
    head: list[Row] = []
    with suppress(InputError):  # The wrong delimiter misplaces quotes.
        head.extend(islice(_rows(start, delimiter, ""), HEAD_ROWS))
    if not head:
        return 0, 0
    position, matches = find_header(head, wanted)
    width = len(head[position][1])
    return matches, sum(width - 1 for _, cells in head[position:] if len(cells) == width)


def _rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    trim = str.strip if text.isascii() else trimmed
    padded = not text.isascii() or any(each in text for each in _PADDING.replace(delimiter, ""))
    has_guards = "'" in text or '="' in text
    number = line = places = 0
    try:
        for number, cells in enumerate(reader, start=1):
            if reader.line_num > line + 1 and _swallows_rows(cells, delimiter):
                raise _open_quote(name, number)
            line = reader.line_num
            if any(cells) and (not padded or any(cells := list(map(trim, cells)))):
                if (places := places + len(cells)) > MAX_PLACES:
                    check_spread(name, number, places)
                yield number, [_plain(cell) for cell in cells] if has_guards else cells
    except csv.Error:
        if reader.line_num > line + 1:
            raise _open_quote(name, number + 1) from None
        raise InputError(
            f"{name} row {number + 1} has a cell of over {csv.field_size_limit():,} characters. "
            "Shorten it, or remove its column."
        ) from None


def _open_quote(name: str, row: int) -> InputError:
    return InputError(
        f'{name} row {row}: a quotation mark (") opens a value that runs over the rows below. '
        "Close or remove it."
    )


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds other cases, where a remark would hold words."""
    return any(
        line.count(delimiter) >= max(1, len(cells) - 1)
        for cell in cells
        for line in cell.splitlines()[1:]
    )


def _plain(cell: str) -> str:
    forced = _FORCED_TEXT.fullmatch(cell)
    return forced[1] if forced else unguarded(cell)
