"""The record of each run that scored or retrained."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.schema import runs
from thyroflow.tasks.scoring.score import Score, Status

_HAS_NEWS = runs.c.scored + runs.c.rejected + runs.c.abstained > 0


class Kind(StrEnum):
    INBOX = "inbox"
    DIRECT = "direct"
    RETRAIN = "retrain"


def counts(scores: Iterable[Score]) -> dict[str, int]:
    found = Counter(score.status for score in scores)
    return {status.value: found[status] for status in Status}


def record_run(book: Book, kind: Kind, started: datetime, **columns: object) -> int:
    return book.add(runs, kind=kind.value, started=started, **columns)


def last_run(book: Book, kind: Kind) -> Row | None:
    return book.last(runs, runs.c.kind == kind)


def last_good_run(book: Book, kind: Kind) -> Row | None:
    return book.last(runs, runs.c.kind == kind, runs.c.error.is_(None))


def last_delivered_run(book: Book, kind: Kind) -> Row | None:
    return book.last(runs, runs.c.kind == kind, runs.c.error.is_(None), ~runs.c.undelivered)


def last_with_news(book: Book, kind: Kind) -> Row | None:
    return book.last(runs, runs.c.kind == kind, _HAS_NEWS)


def runs_with_news(book: Book, limit: int) -> Sequence[Row]:
    """Newest first."""
    return book.latest(runs, _HAS_NEWS, limit=limit)
