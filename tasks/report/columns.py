"""The columns that `[report]` names, read from the judged cases' rows."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import header_key, quoted
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.tables.cells import is_blank, spelt
from thyroflow.tasks.tables.grades import in_order
from thyroflow.tasks.tables.labels import labels_of, spellings
from thyroflow.tasks.tables.numerals import numeral
from thyroflow.tasks.tables.options import Strata

Labels = Sequence[str | None]

_MOST_LEVELS = 8
_FEWEST_PATIENTS = 5
"""A label that fewer have may be free text that points to one of them."""


def cells_in(rows: Sequence[Mapping[str, str]], name: str) -> list[str]:
    """Blank where a row lacks the column, as those of another table may."""
    headers = {header for row in rows for header in row if header_key(header) == header_key(name)}
    return [next((row[header] for header in headers if header in row), "") for row in rows]


def judged_labels(evidence: Evidence, name: str) -> Labels:
    """From the model's own table where it has the column, since a ratio is in no row."""
    table = evidence.cases.data.table
    if name in table:
        cells = ["" if x != x else x if isinstance(x, str) else spelt(x) for x in table[name]]
    else:
        cells = cells_in(evidence.cells or [{}] * len(table), name)
    return labels_of(cells, spellings(cells))


def scores(name: str, labels: Labels, cutoff: str) -> tuple[Floats, float]:
    """Numbers as they are and grades by their rank, with the cut-off on the same scale."""
    present = [label for label in labels if label is not None]
    if not present:
        raise InputError("None of the judged cases has it.")
    (cut,) = labels_of([cutoff], present)
    distinct = list(dict.fromkeys([*present, str(cut)]))
    numbers = {label: found.value for label in distinct if (found := numeral(label))}
    if len(numbers) < len(distinct) and (order := in_order(name, distinct)):
        numbers = {label: rank for rank, label in enumerate(order)}
    elif cut not in numbers and len(distinct) == 2 and cut in present:
        numbers = {label: label == cut for label in distinct}
    elif cut not in numbers or 2 * sum(label in numbers for label in present) < len(present):
        raise InputError(
            f"Its values have no evident order with the cut-off {quoted(cutoff)} among them. "
            "Give numbers, grades such as 4a, or two labels of which the cut-off is the positive."
        )
    return np.array([numbers.get(x or "", np.nan) for x in labels], float), numbers[str(cut)]


def levels(by: Strata, labels: Labels, patients: Ints) -> dict[str, Bools]:
    """Each subgroup's rows. Numbers of many values are cut into thirds, unless cuts are given."""
    parsed = [numeral(label) if label else None for label in labels]
    numbers = [found.value for found in parsed if found]
    if not by.cuts and len(set(numbers)) > _MOST_LEVELS:
        thirds = np.quantile(numbers, [1 / 3, 2 / 3])
        by = Strata(column=by.column, cuts=tuple(float(f"{cut:.2g}") for cut in thirds))
    if by.cuts:
        labels, order = [found and by.label(found.value) for found in parsed], by.labels
    else:
        counts = Counter(label for label, _ in set(zip(labels, patients, strict=True)) if label)
        common = sorted(counts, key=lambda label: (-counts[label], label))[:_MOST_LEVELS]
        common = sorted(label for label in common if counts[label] >= _FEWEST_PATIENTS)
        labels = [label if label in common or not label else "(rare values)" for label in labels]
        order = (*(in_order(by.column, common) or common), "(rare values)")
    named = np.array(["(blank)" if not x or is_blank(x) else x for x in labels], dtype=str)
    return {level: named == level for level in (*order, "(blank)") if level in named}
