"""Every cell is text, whichever format it came from."""

from collections.abc import Collection
from datetime import date, datetime, time
from decimal import Decimal
from string import ascii_lowercase

import numpy as np
import pyarrow as pa

from thyroflow.tasks.core.text import trimmed

_BLANKS = frozenset(
    {"", "na", "n/a", "nan", "null", "#n/a", "<na>"}
    | {"#null!", "$sysmis", "."}  # SPSS
    | {f".{letter}" for letter in f"{ascii_lowercase}_"}  # SAS and Stata
    | {"?" * count for count in range(1, 10)}
)
_FEW = 50
SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"})


class Exact(str):
    """A number or date that its file stored as such, so that its spelling is not in doubt."""

    __slots__ = ()


class Unsaved(str):
    """A formula whose workbook does not hold its result."""

    __slots__ = ()


def is_blank(cell: str) -> bool:
    """Whether it is empty, or is how a program writes an empty value. Not for IDs."""
    return cell.lower() in _BLANKS


def spelt(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def all_spelt(numbers: Collection[float]) -> list[str]:
    """`spelt` of each. Arrow finds the same shortest digits several times as fast."""
    if len(numbers) < _FEW:
        return list(map(spelt, numbers))
    values = np.fromiter(numbers, float, len(numbers))
    texts: list[str] = pa.array(values).cast(pa.string()).to_numpy(zero_copy_only=False).tolist()
    # Outside this range the two turn to exponents at different points.
    for at in np.flatnonzero(~((abs(values) >= 1e-4) & (abs(values) < 1e9))):
        texts[at] = spelt(float(values[at]))
    return texts


def cell_of(value: object) -> str:
    """The text of a value from a workbook, a Parquet file or a DataFrame."""
    match value:
        case None:
            return ""
        case str():
            return trimmed(value)
        case bool() | np.bool_():
            return "TRUE" if value else "FALSE"
        case int() | np.integer():
            return Exact(value)
        case float() | np.floating():
            # By way of its text, a 32-bit 4.34 stays 4.34.
            return Exact(spelt(float(str(value))))
        case Decimal():
            return Exact(f"{value.normalize():f}")
        case datetime() if value.time() != time():
            return Exact(f"{value:%Y-%m-%d %H:%M:%S}")
        case date():
            return Exact(f"{value:%Y-%m-%d}")
        case bytes():
            return trimmed(value.decode(errors="replace"))
    return trimmed(str(value))
