"""Categories and outcomes: one label under its several spellings."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from thyroflow.tasks.core.text import folded
from thyroflow.tasks.tables.cells import is_blank, spelt
from thyroflow.tasks.tables.numerals import numeral


def label_key(label: str) -> str:
    """What "Benign" and "benign " have in common, or "4" and "4.0"."""
    found = numeral(label)
    return spelt(found.value) if found else folded(label)


def tidy(label: str) -> str:
    found = numeral(label)
    return spelt(found.value) if found else " ".join(unicodedata.normalize("NFC", label).split())


def spellings(cells: Iterable[str], preferred: Iterable[str] = ()) -> tuple[str, ...]:
    """One spelling for each label in `cells`: the preferred one, or else the commonest."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        if not is_blank(cell):
            counts[tidy(cell)] += count
    chosen = {label_key(label): label for label in sorted(counts, key=lambda c: (counts[c], c))}
    return tuple(sorted((chosen | {label_key(label): label for label in preferred}).values()))


def labels_of(cells: list[str], known: Iterable[str]) -> list[str | None]:
    """Each cell in its known spelling, or else its own. None is a blank."""
    by_key = {label_key(label): label for label in known}
    read = {
        cell: by_key.get(label_key(cell), None if is_blank(cell) else tidy(cell))
        for cell in set(cells)
    }
    return list(map(read.__getitem__, cells))
