"""The permanent split: each patient is assigned once, to training or to the hold-out."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from thyroflow.registry.identity import Identity, IdentityKey, Sketches, link
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import StudyRow
from thyroflow.tasks.study.holdout_spec import LARGEST_SHARE, HoldoutSpec

DEFAULT_SHARE = 0.25

Splits = Mapping[IdentityKey, bool]
"""True for the hold-out."""


@dataclass(frozen=True)
class SplitCandidate:
    """A labelled case, as far as its split depends on it."""

    identity: Identity
    outcome: bool
    usable: bool = True
    rule_cell: str | date | None = None
    """Its cell in the column that `[holdout]` names."""


Patient = list[SplitCandidate]


class SplitRecord(StudyRow):
    __tablename__ = "sides"
    __table_args__ = (PrimaryKeyConstraint("study", "kind", "key"),)
    kind: Mapped[str]
    key: Mapped[str]
    held_out: Mapped[bool]


def recorded_splits(tx: StudyTransaction) -> dict[IdentityKey, bool]:
    return {(row.kind, row.key): row.held_out for row in tx.rows(SplitRecord)}


def record_splits(tx: StudyTransaction, new: Splits) -> None:
    rows = [{"kind": kind, "key": key, "held_out": held} for (kind, key), held in new.items()]
    tx.add_all(SplitRecord, rows)


def assign(
    cases: Sequence[SplitCandidate],
    known: Splits,
    spec: HoldoutSpec,
    min_patients: int,
    seed: int,
    earlier: Sequence[Identity] | None = None,
    sketches: Sketches | None = None,
) -> dict[IdentityKey, bool]:
    """Splits for the IDs and images that have none yet.

    `earlier` are the cases behind `known`, so that a patient who returns under another name keeps
    their side. Where twins were split before they were found, each keeps theirs.
    """
    earlier = [Identity.of_key(key) for key in known] if earlier is None else earlier
    everyone = [*(case.identity for case in cases), *earlier]
    numbers = link(everyone, sketches)
    linked, before = defaultdict[int, Patient](list), defaultdict[int, list[bool]](list)
    for number, case in zip(numbers, cases, strict=False):
        linked[number].append(case)
    for number, identity in zip(numbers, everyone, strict=True):
        before[number] += [known[key] for key in identity.keys if key in known]
    order = sorted(linked, key=lambda number: _draw_order(linked[number], seed))
    patients = [linked[number] for number in order]

    splits = [
        all(before[n]) if before[n] else _by_rule(linked[n], spec, first=not known) for n in order
    ]
    share = spec.share or default_share(*_count_outcomes(patients), min_patients)
    # Drawing among alike patients balances the outcomes, and the rejected cases too.
    alike: dict[tuple[frozenset[bool], bool], list[int]] = defaultdict(list)
    for index, patient in enumerate(patients):
        outcomes = frozenset(case.outcome for case in patient)
        alike[outcomes, any(case.usable for case in patient)].append(index)
    for (_, usable), members in alike.items():
        waiting = [index for index in members if splits[index] is None]
        held = sum(splits[index] is True for index in members)
        quota = _quota(len(waiting), held, len(members), share, round_up=usable)
        if spec.share == 0:  # The first cohort held nobody out, so the newcomers make up for it.
            quota = math.ceil(LARGEST_SHARE * len(members)) - held
        for place, index in enumerate(waiting):
            splits[index] = place < quota

    return {
        key: bool(held_out)
        for patient, held_out in zip(patients, splits, strict=True)
        for case in patient
        for key in case.identity.keys
        if key not in known
    }


def default_share(positive: int, negative: int, min_patients: int) -> float:
    # With none to spare, one abstention would leave the lasting hold-out too small.
    needed = (min_patients + min_patients // 10) / max(min(positive, negative), 1)
    return min(max(DEFAULT_SHARE, needed), LARGEST_SHARE)


def _by_rule(patient: Patient, spec: HoldoutSpec, *, first: bool) -> bool | None:
    """None where it is left to the draw. `first` is whether this is the study's first cohort."""
    if spec.share == 0 and first:
        return False
    if spec.column:
        values = {value.casefold() for value in spec.values}
        return any(str(case.rule_cell).casefold() in values for case in patient)
    if spec.start and first:
        # A patient who was already seen before the date is no later patient.
        return all(
            isinstance(case.rule_cell, date) and case.rule_cell >= spec.start for case in patient
        )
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


def _draw_order(patient: Patient, seed: int) -> bytes:
    name = min(case.identity.patient_id for case in patient)
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()
