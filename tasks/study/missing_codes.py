"""Noticing 999 or -99 where a measurement is missing."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from thyroflow.tasks.core.text import matching, quoted
from thyroflow.tasks.tables.cells import spelt
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.labels import label_key

_NINES = [10**digits - 1 for digits in range(1, 10)]
_RARER = (
    77,
    88,
    98,
    777,
    888,
    997,
    998,
    7777,
    8888,
    9997,
    9998,
    99.9,
    99.99,
    999.9,
    999.99,
    9999.9,
)
_CODES = frozenset(sign * float(code) for code in (*_NINES, *_RARER) for sign in (1, -1)) | {-1.0}
_MIN_VALUES = 10
"""With fewer other values, nothing stands out."""
_PILE = 5


def likely_codes(columns: Columns, name: str) -> list[float]:
    """The usual codes that lie far from a column's other values, or pile up among them."""
    reading = columns.reading(columns.position(name))
    if not (
        present := sorted(
            _CODES.intersection(reading.plain.values() if reading.plain else reading.values)
        )
    ):
        return []
    values = np.array(reading.values, dtype=float)
    if bounds := {cell for cell, each in reading.marked.items() if each.bound}:
        values = values[[cell not in bounds for cell in columns.cells(name)]]
    values = values[~np.isnan(values)]
    found = []
    for code in present:
        # A code must not hide another, but 9 and 99 are values too.
        others = values[
            (values != code) & ~np.isin(values, [c for c in present if _hides(c, code)])
        ]
        if len(others) >= _MIN_VALUES and _stands_out(code, int(np.sum(values == code)), others):
            found.append(code)
    return found


def _hides(other: float, code: float) -> bool:
    return abs(other) > 0.7 * abs(code) > 7 or other < 0


def _stands_out(code: float, count: int, others: np.ndarray) -> bool:
    low, high = others.min(), others.max()
    if code < 0 <= low:
        # -1 is a value in a score from -1 to 1, or just below values near 0.
        return count > 0 and (code < -1 or (count >= _PILE and len(set(others)) > _MIN_VALUES))
    far = max(code - high, low - code) > high - low
    if abs(code) < 10:
        return bool(far and count >= _PILE)
    if abs(code) in _RARER and count < _PILE:
        return False
    near = np.sum(np.abs(others - code) <= abs(code) / 10)
    return bool((far and count) or (count >= _PILE and count > 2 * near and abs(code) > 90))


def refuse_codes(
    columns: Columns, names: Iterable[str], real: Mapping[str, Collection[str]]
) -> None:
    for name in names:
        allowed = {label_key(label) for key in real if matching(key, [name]) for label in real[key]}
        for code in likely_codes(columns, name):
            if (text := spelt(code)) not in allowed:
                values, key = columns.values(columns.position(name)), quoted(name)
                raise columns.error(
                    values.index(code),
                    name,
                    f"{text} stands out from the column's other values, in {values.count(code):,} "
                    f"of {len(values):,} rows. If it means a missing value, set missing = "
                    f"{{ {key} = {text} }} under [cohort]. If it was measured, set real = "
                    f"{{ {key} = {text} }}.",
                )
