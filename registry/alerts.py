"""Alerts: each is opened once, sent once, and closed when its cause is gone."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, StudyRow, now


class AlertKind(StrEnum):
    FAILED_RUN = "failed_run"
    OVERDUE = "overdue"
    PAUSED = "paused"
    HELD = "held"
    WAITING = "waiting"
    QUIET_FEED = "quiet_feed"
    HEARTBEAT_FAILED = "heartbeat_failed"
    BROKEN_TABLE = "broken_table"
    REJECTIONS = "rejections"
    DRIFT = "drift"
    PERFORMANCE = "performance"
    FAILED_VALIDATION = "failed_validation"
    CHALLENGER_READY = "challenger_ready"
    CHALLENGER_FAILED = "challenger_failed"
    PACS_DOWN = "pacs_down"
    EXAMINATIONS_HELD = "examinations_held"
    REPORTS_HELD = "reports_held"


class AlertRecord(StudyRow):
    __tablename__ = "alerts"
    __table_args__ = (Index("ix_alerts_study", "study"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    kind: Mapped[AlertKind] = mapped_column(Code(AlertKind))
    key: Mapped[str]
    """Tells apart the causes of one kind."""
    message: Mapped[str]
    """It goes to mail and chat, so it never names a patient or a file."""
    sent: Mapped[bool] = mapped_column(default=False)
    at: Mapped[datetime] = mapped_column(default_factory=now)
    closed: Mapped[datetime | None] = mapped_column(default=None)


def all_alerts(tx: StudyTransaction) -> Sequence[AlertRecord]:
    return tx.rows(AlertRecord)


def open_alerts(tx: StudyTransaction) -> Sequence[AlertRecord]:
    return tx.rows(AlertRecord, AlertRecord.closed.is_(None))


def open_messages(tx: StudyTransaction, kind: AlertKind) -> dict[str, str]:
    return {alert.key: alert.message for alert in open_alerts(tx) if alert.kind is kind}


def set_alerts(tx: StudyTransaction, kind: AlertKind, messages: Mapping[str, str]) -> None:
    """Of one kind, leave open just the alerts whose keys are in `messages`."""
    already = {alert.key: alert for alert in open_alerts(tx) if alert.kind is kind}
    for key, alert in already.items():
        if key in messages:
            alert.message = messages[key]
        else:
            alert.closed = now()
    for key in messages.keys() - already.keys():
        tx.add(AlertRecord(kind=kind, key=key, message=messages[key]))


def set_alert(tx: StudyTransaction, kind: AlertKind, key: str, message: str | None) -> None:
    """Open or close one, and leave the others of its kind."""
    others = {each: text for each, text in open_messages(tx, kind).items() if each != key}
    set_alerts(tx, kind, others | ({key: message} if message else {}))


def unsent_alerts(tx: StudyTransaction) -> list[AlertRecord]:
    return [alert for alert in open_alerts(tx) if not alert.sent]


def mark_sent(tx: StudyTransaction, alert: AlertRecord) -> None:
    tx.update(AlertRecord, AlertRecord.id == alert.id, sent=True)


def close_alerts(tx: StudyTransaction) -> None:
    tx.update(AlertRecord, AlertRecord.closed.is_(None), closed=now())
