"""Which columns reach a model, and whether each holds numbers or categories."""

import re
from collections.abc import Collection, Iterable

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import header_key, listed, quoted
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.limits import MAX_CATEGORIES

_FEW = 10
_BOUND = re.compile(r"[<>≤≥]=? ?[\d.,]+")
_GRADE = re.compile(r"\d ?[a-d]", re.IGNORECASE)
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?[^\d\s-]\D{0,9}")
_FILES = re.compile(r"(.*_)?(image|mask)")


def is_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    # Not fnmatch, since brackets in a header such as "size [mm]" mean themselves.
    regex = re.compile(re.escape(header_key(pattern)).replace(r"\*", ".*").replace(r"\?", "."))
    return [name for name in names if regex.fullmatch(header_key(name))]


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


def holds_numbers(columns: Columns, name: str) -> bool:
    """Whether its text cells are slips among numbers, which reject their cases."""
    pairs = zip(columns.cells(name), columns.values(columns.position(name)), strict=True)
    numbers, texts = list[str](), list[str]()
    for cell, value in pairs:
        if value is not None:
            numbers.append(cell)
        elif not is_blank(cell):
            texts.append(cell)
    if len(set(numbers)) > _FEW:
        return True
    if any(map(_GRADE.fullmatch, set(texts))):  # TI-RADS 3, 4a, 4b, 5
        return False
    bounds = sum(bool(_BOUND.fullmatch(text)) for text in texts)
    return bool(numbers) and len(numbers) + bounds >= len(texts) - bounds


def has_units(labels: Collection[str]) -> bool:
    return sum(bool(_WITH_UNIT.fullmatch(label)) for label in labels) > max(_FEW, len(labels) / 2)


def is_free_text(labels: Collection[str], cases: int) -> bool:
    """Whether there are too many to learn from, as with names or dates."""
    return len(labels) > min(MAX_CATEGORIES, max(_FEW, cases // 2))
