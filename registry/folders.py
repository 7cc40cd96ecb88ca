"""What the ledger knows of a study's inbox and outbox."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import StudyRow
from thyroflow.tasks.scoring.score import Score

_SAME_RISK = 1e-6


class FolderRecord(StudyRow):
    """A folder that was there, and the file system that it was on."""

    __tablename__ = "folders"
    __table_args__ = (PrimaryKeyConstraint("study", "path"),)
    path: Mapped[str]
    mount: Mapped[str]
    """The file system's type and mount point. Empty for the root's."""


def known_mounts(tx: StudyTransaction) -> dict[str, str]:
    """By folder."""
    return {row.path: row.mount for row in tx.rows(FolderRecord)}


def set_mounts(tx: StudyTransaction, mounts: dict[str, str]) -> None:
    tx.delete(FolderRecord)
    tx.add_all(FolderRecord, [{"path": path, "mount": mount} for path, mount in mounts.items()])


@dataclass(frozen=True)
class OutboxRow:
    case_id: str
    patient_id: str
    status: str
    version: int
    risk: float | None


class DeliveredBefore(StudyRow):
    """A row that the outbox got from a run which the ledger lost when it was restored."""

    __tablename__ = "delivered_before"
    __table_args__ = (PrimaryKeyConstraint("study", "case_id", "patient_id"),)
    case_id: Mapped[str]
    patient_id: Mapped[str]
    status: Mapped[str]
    version: Mapped[int]
    risk: Mapped[float | None]


def add_delivered_before(tx: StudyTransaction, rows: Iterable[OutboxRow]) -> int:
    """A case's last row counts. Returns the number of cases."""
    latest = {(row.case_id, row.patient_id): row for row in rows}
    _drop(tx, set(latest))
    tx.add_all(DeliveredBefore, [asdict(row) for row in latest.values()])
    return len(latest)


def not_delivered_before(
    tx: StudyTransaction, version: int | None, scores: Sequence[Score]
) -> list[Score]:
    before = {(row.case_id, row.patient_id): row for row in tx.rows(DeliveredBefore)}
    return [
        score
        for score in scores
        if (row := before.get((score.case_id, score.patient_id))) is None
        or (row.status, row.version) != (score.status, version)
        or abs((row.risk or 0) - (score.risk or 0)) > _SAME_RISK
    ]


def caught_up(tx: StudyTransaction, scores: Sequence[Score]) -> None:
    """From now on the ledger's own rows say what the outbox has of these cases."""
    _drop(tx, {(score.case_id, score.patient_id) for score in scores})


def _drop(tx: StudyTransaction, cases: set[tuple[str, str]]) -> None:
    for row in tx.rows(DeliveredBefore):
        if (row.case_id, row.patient_id) in cases:
            tx.session.delete(row)
    tx.session.flush()
