"""The structured reports on each case: the one that is ready, and those that were sent."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, aliased, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now
from thyroflow.registry.reviews import Review
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.tasks.dicom.findings import Finding


class ReportState(StrEnum):
    DRAFT = "draft"
    SENDING = "sending"
    """Noted before it leaves, so the PACS may or may not have it."""
    SENT = "sent"
    SUPERSEDED = "superseded"
    ABANDONED = "abandoned"
    """A draft, or the withdrawal of a sent report, for which the PACS had no place for too long."""


class PacsReport(StudyRow):
    __tablename__ = "pacs_reports"
    __table_args__ = (
        sa.Index("ix_pacs_reports_case", "study", "case_id"),
        sa.Index("ix_pacs_reports_state", "study", "state"),
        sa.Index("ix_pacs_reports_pixels", "study", "pixels"),
    )
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    score: Mapped[int] = mapped_column(
        sa.ForeignKey(ScoreRecord.id, ondelete="CASCADE"), index=True
    )
    case_id: Mapped[str]
    patient_id: Mapped[str]
    study_uid: Mapped[str]
    pixels: Mapped[str]
    """A digest of the picture, or of the CT's files."""
    finding: Mapped[Finding] = mapped_column(Json(Finding))
    withdrawal: Mapped[bool] = mapped_column(default=False)
    state: Mapped[ReportState] = mapped_column(Code(ReportState), default=ReportState.DRAFT)
    uid: Mapped[str | None] = mapped_column(default=None)
    supersedes: Mapped[list[str]] = mapped_column(Json, default_factory=list)
    held: Mapped[bool] = mapped_column(default=False)
    """Whether the last attempt to send it, or to withdraw it, was stopped."""
    at: Mapped[datetime] = mapped_column(default_factory=now)


def reports_of(tx: StudyTransaction, case_ids: Collection[str]) -> dict[str, list[PacsReport]]:
    """Oldest first."""
    found = defaultdict[str, list[PacsReport]](list)
    rows = tx.among(tx.select(PacsReport), PacsReport.case_id, case_ids)
    for report in sorted(rows, key=lambda report: report.id):
        found[report.case_id].append(report)
    return found


def add_draft(tx: StudyTransaction, draft: PacsReport) -> None:
    """In place of any earlier one, unless its score has been erased meanwhile."""
    if tx.last(ScoreRecord, ScoreRecord.id == draft.score):
        own = PacsReport.case_id == draft.case_id
        tx.delete(PacsReport, own, PacsReport.state == ReportState.DRAFT)
        tx.add(draft)


def keep(tx: StudyTransaction, report: PacsReport) -> None:
    tx.add(report)


def drop(tx: StudyTransaction, draft: PacsReport) -> None:
    tx.delete(PacsReport, PacsReport.id == draft.id)


def mark(tx: StudyTransaction, reports: Sequence[PacsReport], state: ReportState) -> None:
    tx.update(
        PacsReport, PacsReport.id.in_([report.id for report in reports]), state=state, held=False
    )


def note_held(tx: StudyTransaction, report: PacsReport) -> None:
    tx.update(PacsReport, PacsReport.id == report.id, held=True)


def report_state(reports: Sequence[PacsReport]) -> str:
    """Of a case, in a word or two; empty if it has no report."""
    for last in reports[-1:]:
        if last.held or last.state is ReportState.ABANDONED:
            return "held back" if last.held else "given up"
        if last.state is ReportState.SENT:
            return "withdrawn" if last.withdrawal else "sent"
        return "not yet sent"
    return ""


def undrafted_scores(tx: StudyTransaction, case_ids: Collection[str]) -> list[ScoreRecord]:
    """The present scores of these cases that have a risk and no report of any kind."""
    drafted = sa.exists().where(PacsReport.score == ScoreRecord.id)
    nightly = ScoreRecord.channel == Channel.INBOX, ScoreRecord.risk.is_not(None)
    query = tx.select(ScoreRecord, *nightly, ~drafted, ~_is_replaced(ScoreRecord))
    return list(tx.among(query, ScoreRecord.case_id, case_ids))


def outdated_cases(tx: StudyTransaction, withdrawn: Collection[int] = ()) -> set[str]:
    """Those with a draft or a standing report whose score has been replaced or withdrawn."""
    stale = sa.exists().where(
        ScoreRecord.id == PacsReport.score,
        _is_replaced(ScoreRecord) | ScoreRecord.version.in_(withdrawn),
    )
    live = PacsReport.state.in_([ReportState.DRAFT, ReportState.SENT])
    return _cases(tx, live, ~PacsReport.withdrawal, stale)


def unsent_cases(tx: StudyTransaction, *, reviewed: bool) -> set[str]:
    """Those with a report on its way, or with a draft, if need be only where there is a review."""
    review = sa.exists().where(
        Review.study == PacsReport.study, Review.case_id == PacsReport.case_id
    )
    ready = (PacsReport.state == ReportState.DRAFT) & (review if reviewed else sa.true())
    return _cases(tx, ready | (PacsReport.state == ReportState.SENDING))


def is_anothers_picture(tx: StudyTransaction, report: PacsReport) -> bool:
    """Whether another patient has a standing risk from the very same pixels."""
    standing = sa.exists().where(ScoreRecord.id == PacsReport.score, ScoreRecord.risk.is_not(None))
    other = PacsReport.pixels == report.pixels, PacsReport.patient_id != report.patient_id
    return bool(_cases(tx, *other, standing))


def _cases(tx: StudyTransaction, *where: sa.ColumnElement[bool]) -> set[str]:
    query = tx.select(PacsReport, *where).with_only_columns(PacsReport.case_id)
    return set(tx.session.scalars(query))


def _is_replaced(score: type[ScoreRecord]) -> sa.Exists:
    later = aliased(ScoreRecord)
    return sa.exists().where(
        later.study == score.study,
        later.case_id == score.case_id,
        later.patient_id == score.patient_id,
        later.channel == Channel.INBOX,
        later.id > score.id,
    )
