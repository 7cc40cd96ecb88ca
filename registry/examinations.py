"""The examinations that a study has met, in a PACS or as files in its inbox."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now
from thyroflow.tasks.dicom.examination import Examination, Item, LeftOut, Screened
from thyroflow.tasks.dicom.selection import Part


@dataclass(frozen=True)
class JoinedCell:
    """A covariate from an inbox table, which may since have been cleared away."""

    text: str
    saved: float
    certain: bool
    """Whether its row named the patient or the UID, and not just the accession number."""


class ExaminationRecord(StudyRow):
    __tablename__ = "examinations"
    __table_args__ = (
        sa.Index("ix_examinations_uid", "study", "study_uid", "patient_id", unique=True),
        sa.Index("ix_examinations_open", "study", "expired"),
        sa.Index("ix_examinations_accession", "study", "accession_number"),
        sa.Index("ix_examinations_day", "study", "search", "day"),
    )
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    study_uid: Mapped[str]
    patient_id: Mapped[str]
    accession_number: Mapped[str]
    day: Mapped[date | None]
    age: Mapped[int | None]
    sex: Mapped[str]
    search: Mapped[str | None] = mapped_column(default=None)
    """A digest of the `[pacs]` keys that found it; None if only the inbox has."""
    parts: Mapped[list[Part]] = mapped_column(Json(list[Part]), default_factory=list)
    joined: Mapped[dict[str, dict[str, JoinedCell]]] = mapped_column(
        Json(dict[str, dict[str, JoinedCell]]), default_factory=dict
    )
    """By case, then by column."""
    shares_accession: Mapped[bool] = mapped_column(default=False)
    """Whether the PACS has its accession number for another patient too."""
    disputed: Mapped[bool] = mapped_column(default=False)
    """Whether its UID is filed under another patient too."""
    expired: Mapped[bool] = mapped_column(default=False)
    """Whether its copies have been removed."""
    changed: Mapped[datetime] = mapped_column(default_factory=now)
    """When it was found, or something of it last arrived."""

    @property
    def examination(self) -> Examination:
        """With the age and sex in its files, where the PACS's list gives none."""
        stated: list[ExaminationRecord | Screened] = [self, *(part.screened for part in self.parts)]
        age = next((each.age for each in stated if each.age is not None), None)
        sex = next((each.sex for each in stated if each.sex), "")
        return Examination(
            self.study_uid, self.patient_id, self.accession_number, self.day, age, sex
        )


class InboxFile(StudyRow):
    """A header that has been read, so that it is read only once."""

    __tablename__ = "inbox_files"
    __table_args__ = (sa.PrimaryKeyConstraint("study", "key"),)
    key: Mapped[str]
    """A digest of its path and its stamp."""
    patient_id: Mapped[str | None] = mapped_column(default=None)
    examination: Mapped[Examination | None] = mapped_column(Json(Examination | None), default=None)
    item: Mapped[Item | None] = mapped_column(Json(Item | None), default=None)
    left_out: Mapped[LeftOut | None] = mapped_column(Code(LeftOut), default=None)
    """With neither this nor an item, it is no DICOM file."""


def enter(tx: StudyTransaction, found: Examination, search: str | None = None) -> ExaminationRecord:
    """Its record, new or brought up to date. What a PACS says goes before a file's header."""
    record = find_examination(tx, found)
    if record is None:
        return tx.add(ExaminationRecord(**vars(found), search=search))
    if search or not record.search:
        record.search = search
        for name, value in vars(found).items():
            setattr(record, name, value)
    return record


def find_examination(tx: StudyTransaction, found: Examination) -> ExaminationRecord | None:
    own = ExaminationRecord.patient_id == found.patient_id
    return tx.last(ExaminationRecord, ExaminationRecord.study_uid == found.study_uid, own)


def filed_under(
    tx: StudyTransaction, study_uids: Collection[str]
) -> dict[str, list[ExaminationRecord]]:
    """By UID, its record under each patient."""
    found = defaultdict[str, list[ExaminationRecord]](list)
    for record in tx.among(tx.select(ExaminationRecord), ExaminationRecord.study_uid, study_uids):
        found[record.study_uid].append(record)
    return found


def open_examinations(tx: StudyTransaction) -> Sequence[ExaminationRecord]:
    return tx.rows(ExaminationRecord, ExaminationRecord.expired.is_(False))


def all_examinations(tx: StudyTransaction) -> Sequence[ExaminationRecord]:
    return tx.rows(ExaminationRecord)


def drop_examination(tx: StudyTransaction, record: ExaminationRecord) -> None:
    tx.delete(ExaminationRecord, ExaminationRecord.id == record.id)


def newest_day(tx: StudyTransaction, search: str, today: date) -> date | None:
    own = tx.select(
        ExaminationRecord, ExaminationRecord.search == search, ExaminationRecord.day <= today
    )
    return tx.session.scalar(own.with_only_columns(sa.func.max(ExaminationRecord.day)))


def shared_accessions(tx: StudyTransaction, numbers: Collection[str]) -> set[str]:
    """Those that the study has met on more than one patient."""
    number, patient = ExaminationRecord.accession_number, ExaminationRecord.patient_id
    query = tx.select(ExaminationRecord).with_only_columns(number).group_by(number)
    return set(tx.among(query.having(sa.func.count(patient.distinct()) > 1), number, numbers))


def inbox_files(tx: StudyTransaction) -> dict[str, InboxFile]:
    return {file.key: file for file in tx.rows(InboxFile)}


def replace_inbox_files(
    tx: StudyTransaction, gone: Collection[str], new: Sequence[InboxFile]
) -> None:
    for file in list(tx.among(tx.select(InboxFile), InboxFile.key, gone)):
        tx.session.delete(file)
    columns = "key", "patient_id", "examination", "item", "left_out"
    tx.add_all(InboxFile, [{name: getattr(file, name) for name in columns} for file in new])
