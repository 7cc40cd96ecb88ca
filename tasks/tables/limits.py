"""How large a table may be."""

from thyroflow.tasks.core.errors import InputError

MAX_ROWS = 500_000
MAX_COLUMNS = 10_000
MAX_CELLS = 10_000_000
MAX_BYTES = 500_000_000
"""Of a file, and of a workbook's or a Parquet file's contents once unpacked."""
MAX_CATEGORIES = 50
"""In one column."""


def check_bytes(name: str, size: int) -> None:
    _check(name, size, MAX_BYTES, "bytes")


def check_shape(name: str, rows: int, columns: int) -> None:
    _check(name, rows, MAX_ROWS, "rows")
    _check(name, columns, MAX_COLUMNS, "columns")
    _check(name, rows * columns, MAX_CELLS, "cells")


def _check(name: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{name} has {count:,} {unit}, and the limit is {limit:,}. "
            "Split the table, or remove what the study does not use."
        )
