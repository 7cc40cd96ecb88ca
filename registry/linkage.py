"""What the ledger keeps of each case that was split, to know it again under another name."""

from collections.abc import Callable, Collection, Iterable

from sqlalchemy import LargeBinary, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.identity import Identity, IdentityKey, Sketches
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Json, StudyRow
from thyroflow.tasks.core.fingerprint import fingerprint


class SplitCase(StudyRow):
    """An edited row is a further one, since a copy may be of either."""

    __tablename__ = "split_cases"
    __table_args__ = (PrimaryKeyConstraint("study", "patient_id", "digest"),)
    patient_id: Mapped[str]
    digest: Mapped[str]
    identity: Mapped[Identity] = mapped_column(Json(Identity))


class Sketch(StudyRow):
    __tablename__ = "sketches"
    __table_args__ = (PrimaryKeyConstraint("study", "image"),)
    image: Mapped[str]
    sketch: Mapped[bytes] = mapped_column(LargeBinary)
    """Empty for a file that gives none."""


def record_identities(tx: StudyTransaction, identities: Iterable[Identity]) -> None:
    query = tx.select(SplitCase).with_only_columns(SplitCase.digest)
    known = set(tx.session.scalars(query))
    by_digest = {fingerprint(each.patient_id, each.images, each.row): each for each in identities}
    rows = [
        {"patient_id": each.patient_id, "digest": digest, "identity": each}
        for digest, each in by_digest.items()
        if digest not in known
    ]
    tx.add_all(SplitCase, rows)


def identities_behind(tx: StudyTransaction, keys: Collection[IdentityKey]) -> list[Identity]:
    """The recorded cases of these patients, and bare identities for the keys that have none."""
    patients = {name for kind, name in keys if kind == "patient"}
    rows = tx.among(tx.select(SplitCase), SplitCase.patient_id, patients)
    found = [row.identity for row in sorted(rows, key=lambda row: row.digest)]
    bare = set(keys).difference(key for each in found for key in each.keys)
    return [*found, *map(Identity.of_key, sorted(bare))]


def unrecorded_patients(tx: StudyTransaction, keys: Collection[IdentityKey]) -> set[str]:
    """Those known by their ID alone, as release 0.1.0 left them."""
    query = tx.select(SplitCase).with_only_columns(SplitCase.patient_id)
    return {name for kind, name in keys if kind == "patient"} - set(tx.session.scalars(query))


def recorded_sketches(tx: StudyTransaction) -> dict[str, bytes]:
    return {row.image: row.sketch for row in tx.rows(Sketch)}


def record_sketches(tx: StudyTransaction, sketches: Sketches) -> None:
    known = set(tx.session.scalars(tx.select(Sketch).with_only_columns(Sketch.image)))
    tx.add_all(Sketch, [{"image": i, "sketch": s} for i, s in sketches.items() if i not in known])


def erase_patient(
    tx: StudyTransaction, is_theirs: Callable[[str], bool], images: Collection[str] = ()
) -> None:
    """`images` are the digests of theirs that are known from scores and validations."""
    cases = [row.identity for row in tx.rows(SplitCase) if is_theirs(row.patient_id)]
    tx.delete(Sketch, Sketch.image.in_({*images, *(i for case in cases for i in case.images)}))
    tx.delete(SplitCase, SplitCase.patient_id.in_({case.patient_id for case in cases}))
