"""Who is the same patient: by ID, by picture, or by a row that agrees beyond chance."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.text import folded
from thyroflow.tasks.twins.pictures import same_pictures
from thyroflow.tasks.twins.rows import same_rows

IdentityKey = tuple[str, str]
"""("patient", an ID as it was spelt) or ("image", a digest)."""
Sketches = Mapping[str, bytes]
"""By the image's digest."""


def id_key(patient_id: str) -> str:
    """What "AB 007", "ab7" and "AB7.0" have in common: retyping and spreadsheets lose the rest."""
    unpadded = re.sub(r"(?<!\d)0+(?=\d)", "", folded(patient_id).replace(" ", ""))
    return re.sub(r"(?<=\d)\.0$", "", unpadded)


@dataclass(frozen=True)
class Identity:
    """All by which a case can be linked to another."""

    patient_id: str
    images: tuple[str, ...] = ()
    row: dict[str, str] = field(default_factory=dict, hash=False)
    """Its cells, without IDs and paths."""

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls.of_cells(case.patient_id, case.images, case.cells, {*case.files, *case.digests})

    @classmethod
    def of_cells(
        cls, patient: str, images: tuple[str, ...], cells: Mapping[str, str], files: Collection[str]
    ) -> Self:
        apart = {"case_id", "patient_id", *files}
        return cls(patient, images, {name: c for name, c in cells.items() if name not in apart})

    @classmethod
    def of_key(cls, key: IdentityKey) -> Self:
        kind, name = key
        return cls(name) if kind == "patient" else cls(f"\0{name}", (name,))

    @property
    def keys(self) -> tuple[IdentityKey, ...]:
        return (("patient", self.patient_id), *(("image", image) for image in self.images))


def link(cases: Sequence[Identity], sketches: Sketches | None = None) -> list[int]:
    """A number per case, shared by cases that any chain of IDs, pictures and rows connects."""
    from scipy.cluster.hierarchy import DisjointSet

    names = [("patient", id_key(case.patient_id)) for case in cases]
    images = sorted({image for case in cases for image in case.images})
    patients = DisjointSet([*names, *(("image", image) for image in images)])

    def numbered() -> list[int]:
        numbers: dict[IdentityKey, int] = {}
        return [numbers.setdefault(patients[name], len(numbers)) for name in names]

    for name, case in zip(names, cases, strict=True):
        for key in case.keys[1:]:
            patients.merge(name, key)
    # A row that is listed twice under one name would make its values seem common.
    distinct = {
        (n, *case.row.items()): at for at, (n, case) in enumerate(zip(names, cases, strict=True))
    }
    rows, owners = sorted(distinct.values()), numbered()
    for one, other in same_rows([cases[at].row for at in rows], [owners[at] for at in rows]):
        patients.merge(names[rows[one]], names[rows[other]])
    for one, other in same_pictures([(sketches or {}).get(image, b"") for image in images]):
        patients.merge(("image", images[one]), ("image", images[other]))
    return numbered()


def seen_in(cases: Sequence[Identity], keys: Collection[IdentityKey]) -> list[bool]:
    """Whether each case, or any that is linked to it, has one of the keys."""
    ids = {id_key(case.patient_id) for case in cases}
    images = {image for case in cases for image in case.images}
    # A key links nothing by itself, so only those that some case has can matter.
    shared = [
        Identity.of_key((kind, name))
        for kind, name in keys
        if (id_key(name) in ids if kind == "patient" else name in images)
    ]
    return linked_to(cases, shared)


def linked_to(
    cases: Sequence[Identity],
    known: Sequence[Identity],
    sketches: Sketches | None = None,
    *,
    separate_ids: bool = False,
) -> list[bool]:
    """Whether each case is one of the `known` patients'.

    With `separate_ids` an ID links nobody across the two lists. It is then one more cell that
    can agree, which gives away a copy whose row alone is too ordinary to.
    """
    if not known:
        return [False] * len(cases)
    if separate_ids:
        cases, known = [_at_site("a", c) for c in cases], [_at_site("b", c) for c in known]
    patients = link([*cases, *known], sketches)
    seen = set(patients[len(cases) :])
    return [patient in seen for patient in patients[: len(cases)]]


def _at_site(site: str, case: Identity) -> Identity:
    row = case.row and {**case.row, "patient_id": id_key(case.patient_id)}
    return Identity(f"{site}:{case.patient_id}", case.images, row)
