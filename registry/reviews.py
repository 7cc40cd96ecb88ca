"""What reviewers said of the outlines: confirmed, or redrawn as a new box."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now
from thyroflow.registry.outcomes import Diagnosis
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.snapshots import CaseKey
from thyroflow.registry.worklist import WorklistEntry
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.outline import BOX, DOUBTS, Box, spelt_points


class ReviewKind(StrEnum):
    CONFIRMED = "confirmed"
    REDRAWN = "redrawn"


class Review(StudyRow):
    __tablename__ = "reviews"
    __table_args__ = (sa.Index("ix_reviews_case", "study", "case_id"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    score: Mapped[int] = mapped_column(
        sa.ForeignKey(ScoreRecord.id, ondelete="CASCADE"), index=True
    )
    """The one that the reviewer saw."""
    case_id: Mapped[str]
    patient_id: Mapped[str]
    kind: Mapped[ReviewKind] = mapped_column(Code(ReviewKind))
    subject: Mapped[str]
    """A digest of the case's files and frame. A review says nothing of another picture."""
    seen: Mapped[Box | None] = mapped_column(Json(Box | None))
    """The box in the case's cells."""
    box: Mapped[Box | None] = mapped_column(Json(Box | None))
    """The one that the reviewer stands by; None for an outline that is no box."""
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)

    def covers(self, row: ScoreRecord) -> bool:
        """Whether this score is of the outline that the reviewer stands by."""
        return (self.subject, self.box) == (subject_of(row.record), scored_box(row))

    def overrules(self, seen: ScoreRecord) -> bool:
        """Whether the score that the reviewer saw must give way to another."""
        return self.kind is ReviewKind.REDRAWN or seen.reason_code in DOUBTS


def scored_box(row: ScoreRecord) -> Box | None:
    return row.outline.box if row.outline and row.outline.automatic else box_of(row.record.cells)


def box_of(cells: Mapping[str, str]) -> Box | None:
    try:
        xmin, ymin, xmax, ymax = (float(cells[name]) for name in BOX)
    except (KeyError, ValueError):
        return None
    return xmin, ymin, xmax, ymax


def subject_of(record: CaseRecord) -> str:
    return fingerprint(sorted(record.digests.items()), record.cells.get("frame", ""))


def add_review(tx: StudyTransaction, review: Review) -> None:
    tx.add(review)


def reviews_of(tx: StudyTransaction, case_ids: Collection[str]) -> dict[CaseKey, list[Review]]:
    """Oldest first, of those cases that have any."""
    found = defaultdict[CaseKey, list[Review]](list)
    for review in sorted(tx.among(tx.select(Review), Review.case_id, case_ids), key=lambda r: r.id):
        found[review.case_id, review.patient_id].append(review)
    return dict(found)


def overruled_case_ids(tx: StudyTransaction) -> set[str]:
    overrules = (Review.kind == ReviewKind.REDRAWN) | ScoreRecord.reason_code.in_(DOUBTS)
    query = tx.select(Review, overrules).join(ScoreRecord, ScoreRecord.id == Review.score)
    return set(tx.session.scalars(query.with_only_columns(Review.case_id)))


def overruling_cells(
    tx: StudyTransaction, reviews: Sequence[Review], record: CaseRecord
) -> dict[str, str] | None:
    """The reviewers' last word, if this picture still has an outline that they overruled."""
    own = [review for review in reviews if review.subject == subject_of(record)]
    overruled = {review.seen for review in own if review.overrules(_seen(tx, review))}
    return reviewed_cells(tx, own, record) if box_of(record.cells) in overruled else None


def reviewed_cells(
    tx: StudyTransaction, reviews: Sequence[Review], record: CaseRecord
) -> dict[str, str] | None:
    """The cells that give a case the last outline that anyone stood by on its picture."""
    if not (own := [review for review in reviews if review.subject == subject_of(record)]):
        return None
    last, cells = own[-1], {"outline_confirmed": "yes"}
    if last.box:
        cells |= {name: f"{edge:g}" for name, edge in zip(BOX, last.box, strict=True)}
    if "polygon" in (seen := _seen(tx, last)).inputs:
        found = seen.outline.polygon if seen.outline and seen.outline.automatic else ()
        polygon = spelt_points(found) or seen.inputs["polygon"]
        cells["polygon"] = polygon if last.kind is ReviewKind.CONFIRMED else ""
    return cells


def _seen(tx: StudyTransaction, review: Review) -> ScoreRecord:
    return tx.session.get_one(ScoreRecord, review.score)


def diagnoses_of(tx: StudyTransaction, case_ids: Collection[str]) -> Sequence[Diagnosis]:
    """Oldest first."""
    return sorted(tx.among(tx.select(Diagnosis), Diagnosis.case_id, case_ids), key=lambda d: d.id)


def forget_in_console(tx: StudyTransaction, patient_id: str) -> None:
    """The audit trail keeps who looked and when, and loses the case when its scores go."""
    tx.delete(Review, Review.patient_id == patient_id)
    tx.delete(WorklistEntry, WorklistEntry.patient_id == patient_id)
