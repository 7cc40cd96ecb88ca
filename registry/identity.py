"""Who is the same patient: by ID, or by an identical image."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

Mark = tuple[str, str]
"""("patient", an ID) or ("image", a digest)."""


@dataclass(frozen=True)
class Identity:
    """All by which a case can be tied to another."""

    patient_id: str
    images: tuple[str, ...] = ()

    @property
    def marks(self) -> tuple[Mark, ...]:
        return (("patient", self.patient_id), *(("image", image) for image in self.images))


def link(cases: Sequence[Identity]) -> list[int]:
    """A number per case, shared by cases that are tied through any chain of IDs and images."""
    parent: dict[Mark, Mark] = {}

    def root(mark: Mark) -> Mark:
        while (above := parent.setdefault(mark, mark)) != mark:
            parent[mark] = parent[above]
            mark = above
        return mark

    for case in cases:
        first, *others = case.marks
        for other in others:
            parent[root(other)] = root(first)
    numbers: dict[Mark, int] = {}
    return [numbers.setdefault(root(case.marks[0]), len(numbers)) for case in cases]


def seen_in(cases: Sequence[Identity], marks: Collection[Mark]) -> list[bool]:
    """Whether each case's patient, with all that is tied to them, bears one of the marks."""
    patients = link(cases)
    seen = {
        patient
        for patient, case in zip(patients, cases, strict=True)
        if any(mark in marks for mark in case.marks)
    }
    return [patient in seen for patient in patients]
