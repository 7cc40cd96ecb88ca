"""The lasting hold-out: each patient is put on one side, once."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from thyroflow.registry import schema
from thyroflow.registry.identity import Identity, Mark, link
from thyroflow.registry.ledger import Book
from thyroflow.tasks.study.spec import HoldoutSpec

DEFAULT_SHARE = 0.25
LARGEST_SHARE = 0.4

Sides = Mapping[Mark, bool]
"""True for the hold-out."""


@dataclass(frozen=True)
class Entrant:
    """A labelled case, as far as its side depends on it."""

    identity: Identity
    outcome: bool
    usable: bool = True
    key: str | date | None = None
    """Its cell in the column that `[holdout]` names."""


Patient = list[Entrant]


def recorded_sides(book: Book) -> dict[Mark, bool]:
    return {(row.kind, row.key): row.held_out for row in book.rows(schema.sides)}


def record_sides(book: Book, new: Sides) -> None:
    rows = [{"kind": kind, "key": key, "held_out": side} for (kind, key), side in new.items()]
    book.add_all(schema.sides, rows)


def assign(
    cases: Sequence[Entrant], known: Sides, spec: HoldoutSpec, min_patients: int, seed: int
) -> dict[Mark, bool]:
    """Sides for the IDs and images that have none yet."""
    linked: dict[int, Patient] = defaultdict(list)
    for number, case in zip(link([case.identity for case in cases]), cases, strict=True):
        linked[number].append(case)
    patients = sorted(linked.values(), key=lambda patient: _lot(patient, seed))

    sides = [_settled(patient, known, spec) for patient in patients]
    share = spec.share or default_share(*_count_outcomes(patients), min_patients)
    # Drawing among alike patients balances the outcomes, and the rejected cases too.
    alike: dict[tuple[frozenset[bool], bool], list[int]] = defaultdict(list)
    for index, patient in enumerate(patients):
        outcomes = frozenset(case.outcome for case in patient)
        alike[outcomes, any(case.usable for case in patient)].append(index)
    for (_, usable), members in alike.items():
        waiting = [index for index in members if sides[index] is None]
        held = sum(sides[index] is True for index in members)
        quota = _quota(len(waiting), held, len(members), share, round_up=usable)
        for place, index in enumerate(waiting):
            sides[index] = place < quota

    return {
        mark: bool(side)
        for patient, side in zip(patients, sides, strict=True)
        for case in patient
        for mark in case.identity.marks
        if mark not in known
    }


def default_share(positive: int, negative: int, min_patients: int) -> float:
    # With none to spare, one abstention would leave the lasting hold-out too small.
    needed = (min_patients + min_patients // 10) / max(min(positive, negative), 1)
    return min(max(DEFAULT_SHARE, needed), LARGEST_SHARE)


def _settled(patient: Patient, known: Sides, spec: HoldoutSpec) -> bool | None:
    """The side that the ledger or a rule gives, or None where it is left to the draw."""
    before = [known[mark] for case in patient for mark in case.identity.marks if mark in known]
    if before:
        return all(before)
    if spec.column:
        values = {value.casefold() for value in spec.values}
        return any(str(case.key).casefold() in values for case in patient)
    if spec.start and not known:
        # A patient who was already seen before the date is no later patient.
        return all(isinstance(case.key, date) and case.key >= spec.start for case in patient)
    return None


def _quota(waiting: int, held: int, total: int, share: float, *, round_up: bool) -> int:
    """Fill the hold-out to its share, without one side taking nearly all the newcomers."""
    # Rounding first keeps 20.000000000000004 from becoming 21.
    target = round(share * total, 9)
    missing = (math.ceil(target) if round_up else round(target)) - held
    fewest = math.floor(min(share, DEFAULT_SHARE) * waiting)
    most = math.ceil(max(share, LARGEST_SHARE) * waiting)
    return min(max(missing, fewest), most)


def _count_outcomes(patients: Sequence[Patient]) -> tuple[int, int]:
    outcomes = [{case.outcome for case in patient if case.usable} for patient in patients]
    return sum(True in found for found in outcomes), sum(False in found for found in outcomes)


def _lot(patient: Patient, seed: int) -> bytes:
    name = min(case.identity.patient_id for case in patient)
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()
