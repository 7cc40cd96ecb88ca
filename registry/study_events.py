"""What people have done to a study besides judging its versions, and whom it has forgotten."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.identity import id_key
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now


class EventKind(StrEnum):
    MOVED = "moved"
    RETIRED = "retired"
    RESUMED = "resumed"
    VOIDED = "voided"
    FORGOTTEN = "forgotten"


_SUBJECTS = {
    EventKind.MOVED: "the study file and its folders",
    EventKind.RETIRED: "the study",
    EventKind.RESUMED: "the nightly runs",
    EventKind.VOIDED: "a case's score",
    EventKind.FORGOTTEN: "a patient",
}


class StudyEvent(StudyRow):
    __tablename__ = "study_events"
    __table_args__ = (Index("ix_study_events_kind", "study", "kind"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    kind: Mapped[EventKind] = mapped_column(Code(EventKind))
    user: Mapped[str]
    subject: Mapped[str] = mapped_column(default="")
    """A voided case's ID, the digest of a forgotten patient's, or the study file's new path."""
    versions: Mapped[list[int]] = mapped_column(Json, default_factory=list)
    """Those that were trained on a forgotten patient."""
    reason: Mapped[str] = mapped_column(default="")
    """As it was typed, so it may name a patient."""
    at: Mapped[datetime] = mapped_column(default_factory=now)

    @property
    def summary(self) -> str:
        """It names nobody."""
        return f"{_SUBJECTS[self.kind]}, by {self.user}"


def study_events(tx: StudyTransaction, *kinds: EventKind) -> Sequence[StudyEvent]:
    """Oldest first; by default of every kind."""
    return tx.rows(StudyEvent, StudyEvent.kind.in_(kinds or list(EventKind)))


def add_event(tx: StudyTransaction, event: StudyEvent) -> None:
    tx.add(event)


def is_retired(tx: StudyTransaction) -> bool:
    events = study_events(tx, EventKind.RETIRED, EventKind.RESUMED)
    return bool(events) and events[-1].kind is EventKind.RETIRED


def patient_digest(study: str, patient_id: str) -> str:
    """Equal for the spellings of one ID. It is stored, so it can never change."""
    named = f"{study}\n{id_key(patient_id)}"
    return hashlib.sha256(named.encode(errors="backslashreplace")).hexdigest()


@dataclass(frozen=True)
class Patients:
    """Answers `patient_id in patients` without holding an ID."""

    study: str
    digests: frozenset[str]

    def __contains__(self, patient_id: str) -> bool:
        return bool(self.digests) and patient_digest(self.study, patient_id) in self.digests


def forgotten(tx: StudyTransaction) -> Patients:
    return Patients(tx.study, frozenset(e.subject for e in study_events(tx, EventKind.FORGOTTEN)))
