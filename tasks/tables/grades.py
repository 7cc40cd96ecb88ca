"""The order of grades such as 4a, TR5, Bethesda IV and "suspicious"."""

import re
from collections.abc import Collection

from thyroflow.tasks.core.text import folded, header_key
from thyroflow.tasks.tables.numerals import numeral

_SCALE = re.compile(r".*(ti_?rads|bethesda|tbsrtc).*")
_BETHESDA = re.compile(r".*(bethesda|tbsrtc).*")
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_GRADE = re.compile(
    r"(?:\D{0,20}?(?P<digits>\d{1,3})|(?:\D{0,20}[ -])?(?P<roman>[ivx]{1,4})) ?(?P<letter>[a-d]?)"
)
_BETHESDA_WORDS = (
    r"nd|uns|nd/uns|non.?diagnostic.*|unsatisfactory",
    r"benign",
    r"aus|flus|aus.flus|atypia.*",
    r"fn|sfn|fn.sfn|(suspicious for (a )?)?follicular neoplasm",
    r"sfm|sm|susp|suspicious( for malignancy)?",
    r"malignant",
)


def names_a_scale(header: str) -> bool:
    return bool(_SCALE.fullmatch(header_key(header)))


def in_order(header: str, labels: Collection[str]) -> tuple[str, ...] | None:
    """From the lowest risk up. None unless each label has a place of its own."""
    bethesda = bool(_BETHESDA.fullmatch(header_key(header)))
    ranked = {rank: label for label in labels if (rank := _rank(label, bethesda))}
    if len(ranked) < len(labels):
        return None
    if bethesda and (1, "") in ranked:
        # A non-diagnostic aspirate is malignant more often than a benign one.
        ranked[2.5, ""] = ranked.pop((1, ""))
    return tuple(ranked[rank] for rank in sorted(ranked))


def _rank(label: str, bethesda: bool) -> tuple[float, str] | None:
    if number := numeral(label):
        return number.value, ""
    text = folded(label)
    for category, words in enumerate(_BETHESDA_WORDS if bethesda else (), start=1):
        if re.fullmatch(words, text):
            return category, ""
    if not (grade := _GRADE.fullmatch(text)):
        return None
    if grade["digits"]:
        return int(grade["digits"]), grade["letter"]
    return (_ROMAN.index(grade["roman"]) + 1, grade["letter"]) if grade["roman"] in _ROMAN else None
