"""How large a table may be."""

from thyroflow.tasks.core.errors import InputError

MAX_ROWS = 500_000
MAX_COLUMNS = 10_000
MAX_CELLS = 10_000_000
MAX_BYTES = 500_000_000
"""Of a file, and of a workbook's or a Parquet file's contents once unpacked."""
MAX_LINES = 2_000_000
MAX_PLACES = 30_000_000
"""Rows and cells with the empty ones, which Excel saves if they are formatted."""
MAX_LINE_BYTES = 4_000_000
MAX_CATEGORIES = 50
"""In one column."""


def check_bytes(name: str, size: int) -> None:
    _check(name, size, MAX_BYTES, "bytes")


def check_shape(name: str, rows: int, columns: int) -> None:
    _check(name, rows, MAX_ROWS, "rows")
    _check(name, columns, MAX_COLUMNS, "columns")
    _check(name, rows * columns, MAX_CELLS, "cells")


def check_spread(name: str, lines: int, places: int) -> None:
    _check(name, lines, MAX_LINES, "or more rows, counting empty ones")
    _check(name, places, MAX_PLACES, "or more cells, counting empty ones")


def _check(name: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{name} has {count:,} {unit}, and the limit is {limit:,}. "
            "Split the table, or remove what the study does not use."
        )
