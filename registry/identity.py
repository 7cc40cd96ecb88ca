"""Who is the same patient: by ID, or by an identical image."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from thyroflow.tasks.core.case import Case

IdentityKey = tuple[str, str]
"""("patient", an ID) or ("image", a digest)."""


@dataclass(frozen=True)
class Identity:
    """All by which a case can be linked to another."""

    patient_id: str
    images: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(case.patient_id, case.images)

    @property
    def keys(self) -> tuple[IdentityKey, ...]:
        return (("patient", self.patient_id), *(("image", image) for image in self.images))


def link(cases: Sequence[Identity]) -> list[int]:
    """A number per case, shared by cases that any chain of IDs and images connects."""
    from scipy.cluster.hierarchy import DisjointSet

    patients = DisjointSet(key for case in cases for key in case.keys)
    for case in cases:
        for key in case.keys[1:]:
            patients.merge(case.keys[0], key)
    numbers: dict[IdentityKey, int] = {}
    return [numbers.setdefault(patients[case.keys[0]], len(numbers)) for case in cases]


def seen_in(cases: Sequence[Identity], keys: Collection[IdentityKey]) -> list[bool]:
    """Whether each case, or any that is linked to it, has one of the keys."""
    patients = link(cases)
    seen = {
        patient
        for patient, case in zip(patients, cases, strict=True)
        if any(key in keys for key in case.keys)
    }
    return [patient in seen for patient in patients]
