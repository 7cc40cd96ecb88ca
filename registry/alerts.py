"""Alerts: each is opened once, sent once, and closed when its cause is gone."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.schema import alerts, now


class AlertKind(StrEnum):
    FAILED_RUN = "failed_run"
    BROKEN_TABLE = "broken_table"
    REJECTIONS = "rejections"
    DRIFT = "drift"
    PERFORMANCE = "performance"
    FAILED_VALIDATION = "failed_validation"
    CHALLENGER_READY = "challenger_ready"
    CHALLENGER_FAILED = "challenger_failed"


def open_alerts(book: Book) -> Sequence[Row]:
    return book.rows(alerts, alerts.c.closed.is_(None))


def set_alerts(book: Book, kind: AlertKind, current: Mapping[str, str]) -> None:
    """Leave open, of one kind, just the causes in `current`: a message by key.

    A message goes to mail and chat, so it never names a patient or a file.
    """
    already = {row.key: row for row in open_alerts(book) if row.kind == kind}
    for key, row in already.items():
        if key not in current:
            book.update(alerts, alerts.c.id == row.id, closed=now())
        elif row.message != current[key]:
            book.update(alerts, alerts.c.id == row.id, message=current[key])
    for key in current.keys() - already.keys():
        book.add(alerts, kind=kind.value, key=key, message=current[key])


def open_messages(book: Book, kind: AlertKind) -> dict[str, str]:
    return {row.key: row.message for row in open_alerts(book) if row.kind == kind}


def claim_unsent(book: Book) -> Sequence[Row]:
    """Mark them as sent before they are, so that two runs at once do not both send them."""
    rows = [row for row in open_alerts(book) if not row.sent]
    book.update(alerts, alerts.c.id.in_([row.id for row in rows]), sent=True)
    return rows


def release(book: Book, ids: Sequence[int]) -> None:
    """Leave alerts that could not be sent to the next run."""
    book.update(alerts, alerts.c.id.in_(ids), sent=False)
