"""Which columns reach a model, and whether each holds numbers or categories."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import header_key, listed, matching, quoted
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.limits import MAX_CATEGORIES
from thyroflow.tasks.tables.quantities import unit_in_header, unit_key

_FEW = 10
_GRADE = re.compile(r"\d ?[a-d]", re.IGNORECASE)
_FILES = re.compile(r"(.*_)?(image|mask)")


def is_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def expand(columns: Columns, patterns: Iterable[str], reserved: Collection[str]) -> list[str]:
    """The names that `patterns` stand for. A wildcard passes over `reserved` and empty columns."""
    table, schema = columns.table, columns.schema
    taken = {at for name in (*reserved, *schema.ratios) for at in columns.positions(name)}
    taken |= {at for name in (*reserved, *schema.columns) for at in table.matches(name)}
    renamed = {at: name for name in schema.columns for at in columns.positions(name)}
    free = [
        renamed.get(at, header)
        for at, header in enumerate(table.headers)
        if at not in taken
        and not _FILES.fullmatch(header_key(header))
        and not all(map(is_blank, table.columns[at]))
    ]
    names: dict[int | str, str] = {}
    for pattern in patterns:
        found = [pattern]
        if is_wildcard(pattern) and pattern not in columns:
            # Sorted, so that moving a column changes no model.
            found = sorted(matching(pattern, free), key=header_key)
            if not found and not matching(pattern, schema.ratios):
                raise InputError(
                    f"{table.name}: the covariate {quoted(pattern)} matches no column that a model "
                    f"may use. Those are {listed(free, 30) or 'none'}.{table.encoding_hint}"
                )
        for name in found:
            is_column = name in columns and name not in schema.ratios
            names.setdefault(columns.position(name) if is_column else name, name)
    return list(names.values())


def unit_of(columns: Columns, name: str) -> str:
    """The unit that its cells carry, or else the one in the row of units."""
    position = columns.position(name)
    reading, stated = columns.reading(position), columns.table.units.get(position, "")
    if not reading.marked:
        return stated
    units = [reading.marked[c].unit for c in columns.cells(name) if c in reading.marked]
    counts = Counter(unit_key(unit) for unit in units if unit)
    numbers = sum(value is not None for value in reading.values)
    for key, count in counts.most_common(1):
        # A few cases in another unit are slips. Rejecting many would bias the cohort.
        if count > numbers / 2 and count >= 0.9 * counts.total():
            return next(unit for unit in units if unit_key(unit) == key)
    return stated


def holds_numbers(columns: Columns, name: str) -> bool:
    """Whether its text cells are slips among numbers, which reject their cases."""
    cells, reading = columns.cells(name), columns.reading(columns.position(name))
    if not any(value is not None for value in reading.values):
        return False
    if not (reading.marked or reading.texts):
        return True
    units = ("", unit_key(unit_of(columns, name) or unit_in_header(name)))
    numbers, bounds, texts = list[str](), 0, list[str]()
    for cell, value in zip(cells, reading.values, strict=True):
        marked = reading.marked.get(cell)
        if cell in reading.texts or (marked and unit_key(marked.unit) not in units):
            texts.append(cell)
        elif marked and marked.bound:
            bounds += 1
        elif value is not None:
            numbers.append(cell)
    if len(set(numbers)) > _FEW:
        return True
    if any(map(_GRADE.fullmatch, set(texts))):  # TI-RADS 3, 4a, 4b, 5
        return False
    return bool(numbers) and len(numbers) + bounds >= len(texts)


def has_mixed_units(columns: Columns, name: str) -> bool:
    """As with sizes in mm and in cm, which are neither numbers nor categories."""
    marked = columns.reading(columns.position(name)).marked
    units = Counter(unit_key(each.unit) for each in marked.values() if each.unit)
    return len(units) > 1 and units.total() > _FEW and not unit_of(columns, name)


def is_free_text(labels: Collection[str], cases: int) -> bool:
    """Whether there are too many to learn from, as with names or dates."""
    return len(labels) > min(MAX_CATEGORIES, max(_FEW, cases // 2))
