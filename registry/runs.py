"""The record of each run that scored or retrained."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now
from thyroflow.tasks.evaluation.drift import Drift


class RunKind(StrEnum):
    INBOX = "inbox"
    DIRECT = "direct"
    RETRAIN = "retrain"
    VOID = "void"
    """It tells the outbox that a score was voided."""


class RunRecord(StudyRow):
    __tablename__ = "runs"
    __table_args__ = (
        Index("ix_runs_kind", "study", "kind", "id"),
        Index("ix_runs_undelivered", "study", "undelivered"),
    )
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    kind: Mapped[RunKind] = mapped_column(Code(RunKind))
    started: Mapped[datetime]
    version: Mapped[int | None] = mapped_column(default=None)
    scored: Mapped[int] = mapped_column(default=0)
    rejected: Mapped[int] = mapped_column(default=0)
    abstained: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None] = mapped_column(default=None)
    replaced: Mapped[list[list[int | None]]] = mapped_column("redone", Json, default_factory=list)
    """Each withdrawn version, with the ID of its newest score that has been replaced."""
    rules: Mapped[list[str]] = mapped_column(Json, default_factory=list)
    """The version's threshold rules, which are columns of the run's file."""
    undelivered: Mapped[bool] = mapped_column(default=False)
    problems: Mapped[list[tuple[str, str]]] = mapped_column(Json, default_factory=list)
    """Each table that could not be used, with the cause."""
    drift: Mapped[list[Drift]] = mapped_column(Json(list[Drift]), default_factory=list)
    at: Mapped[datetime] = mapped_column(default_factory=now)

    @property
    def cases(self) -> int:
        return self.scored + self.rejected + self.abstained


_HAS_CASES = RunRecord.scored + RunRecord.rejected + RunRecord.abstained > 0
_SUCCEEDED = RunRecord.error.is_(None)


def add_run(tx: StudyTransaction, run: RunRecord) -> RunRecord:
    return tx.add(run)


def set_drift(tx: StudyTransaction, run: RunRecord, drift: Sequence[Drift]) -> None:
    tx.update(RunRecord, RunRecord.id == run.id, drift=list(drift))


def undelivered_runs(tx: StudyTransaction) -> Sequence[RunRecord]:
    return tx.rows(RunRecord, RunRecord.undelivered)


def mark_delivered(tx: StudyTransaction, run: RunRecord) -> None:
    tx.update(RunRecord, RunRecord.id == run.id, undelivered=False)


def find_run(tx: StudyTransaction, number: int) -> RunRecord | None:
    return tx.last(RunRecord, RunRecord.id == number)


def failed_since(tx: StudyTransaction, kind: RunKind, moment: datetime) -> bool:
    failed = RunRecord.kind == kind, ~_SUCCEEDED, RunRecord.at >= moment
    return tx.last(RunRecord, *failed) is not None


def good_inbox_runs(tx: StudyTransaction, limit: int) -> Sequence[RunRecord]:
    """Newest first."""
    return tx.latest(RunRecord, RunRecord.kind == RunKind.INBOX, _SUCCEEDED, limit=limit)


def last_run(tx: StudyTransaction, kind: RunKind) -> RunRecord | None:
    return tx.last(RunRecord, RunRecord.kind == kind)


def last_good_run(tx: StudyTransaction, kind: RunKind) -> RunRecord | None:
    return tx.last(RunRecord, RunRecord.kind == kind, _SUCCEEDED)


def last_delivered_run(tx: StudyTransaction, kind: RunKind) -> RunRecord | None:
    return tx.last(RunRecord, RunRecord.kind == kind, _SUCCEEDED, ~RunRecord.undelivered)


def inbox_revision(tx: StudyTransaction) -> int:
    """Changes whenever a run commits scores of the inbox, or one is voided."""
    run = tx.last(RunRecord, RunRecord.kind.in_([RunKind.INBOX, RunKind.VOID]), _HAS_CASES)
    return run.id if run else 0


def runs_with_cases(tx: StudyTransaction, limit: int) -> Sequence[RunRecord]:
    """Of the inbox, newest first."""
    return tx.latest(RunRecord, RunRecord.kind == RunKind.INBOX, _HAS_CASES, limit=limit)
