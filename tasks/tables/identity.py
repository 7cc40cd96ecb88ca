"""Names for cases whose table gives them none."""

import hashlib
import posixpath
from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.text import folded, header_key
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.dates import written
from thyroflow.tasks.tables.numerals import numeral


def generated_ids(patients: Sequence[str], columns: Columns, kept: Mapping[str, int]) -> list[str]:
    """Each patient's ID with a digest of its `kept` columns. Identical rows go on with -2, -3."""
    keyed = []
    for name in sorted(kept, key=lambda name: (header_key(name), name)):
        prefix = f"{header_key(name)}\x1f"
        cells, numbers = columns.table.columns[kept[name]], columns.reading(kept[name]).plain
        if numbers is None:
            keys = {c: "" if is_blank(c) else f"{prefix}{_key(c)}\x1e" for c in set(cells)}
        else:
            template = f"{prefix.replace('%', '%%')}%.15g\x1e"
            scaled = _without_thousands(np.fromiter(numbers.values(), float, len(numbers)))
            keys = dict(zip(numbers, map(template.__mod__, scaled.tolist()), strict=True))
        keyed.append(map(keys.get, cells, cells))
    seen: dict[str, int] = {}
    names = []
    rows = map("".join, zip(*keyed, strict=True)) if keyed else [""] * len(patients)
    for patient, row in zip(patients, rows, strict=True):
        digest = hashlib.sha256(row.encode(errors="replace")).hexdigest()[:8]
        name = f"{patient}-{digest}" if patient else digest
        seen[name] = count = seen.get(name, 0) + 1
        names.append(name if count == 1 else f"{name}-{count}")
    return names


def _key(cell: str) -> str:
    """The same for both readings of 1,234 or 01/02/2024.

    Other rows settle which reading holds, and a case must keep its name when rows are added.
    """
    if found := numeral(cell):
        return _number_key(found.value)
    if (when := written(cell)) and (day := when.read("day-first")):
        return f"{day.year} {sorted((day.month, day.day))}{when.time}"
    return posixpath.normpath(folded(cell).strip('"').replace("\\", "/"))


def _without_thousands(values: Floats) -> Floats:
    """As in `_number_key`, for a whole column."""
    sizes = abs(values)
    return np.where((values % 1 == 0) & (sizes >= 1e3) & (sizes < 1e6), values / 1000, values + 0.0)


def _number_key(value: float) -> str:
    return f"{value / 1000 if value.is_integer() and 1e3 <= abs(value) < 1e6 else value + 0.0:.15g}"
