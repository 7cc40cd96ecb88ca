"""The scores in the ledger."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.records import Record
from thyroflow.registry.schema import scores
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.scoring.score import Score, Status


class Channel(StrEnum):
    INBOX = "inbox"
    """Delivered in the outbox."""
    DIRECT = "direct"
    """Asked for with a table."""
    SHADOW = "shadow"
    """The challenger's, which nobody is given."""


@dataclass(frozen=True)
class Entry:
    """A score, with all that the ledger keeps beside it."""

    measured: Measured
    score: Score
    raw_risk: float
    """Before abstention, as the training cases' risks are. NaN where there is none."""
    inputs: Mapping[str, str]
    source: str
    saved: float
    again: bool
    """Whether the case had been scored before, so that it is no news about today's patients."""


def append(
    book: Book, run: int, version: int, channel: Channel, entries: Sequence[Entry], at: datetime
) -> None:
    shared = {"run": run, "version": version, "channel": channel.value, "at": at}
    book.add_all(scores, [shared | _columns(entry) for entry in entries])


def _columns(entry: Entry) -> dict[str, object]:
    score, measured = entry.score, entry.measured
    return {
        "source": entry.source,
        "saved": entry.saved,
        "case_id": score.case_id,
        "patient_id": score.patient_id,
        "status": score.status.value,
        "reason": score.reason,
        "risk": score.risk,
        "raw_risk": None if math.isnan(entry.raw_risk) else entry.raw_risk,
        "eligible": not measured.case.ineligible,
        "again": entry.again,
        "cache_key": measured.cache_key,
        "thresholds": score.thresholds,
        "inputs": entry.inputs,
        "record": Record.of(measured).to_json(),
        "features": {**measured.case.values, **measured.features.values},
    }


def score_of(row: Row) -> Score:
    return Score(
        row.case_id, row.patient_id, Status(row.status), row.reason, row.risk, row.thresholds
    )


def without_features(book: Book, *where: sa.ColumnElement[bool]) -> sa.Select[Row]:
    columns = [column for column in scores.c if column.name != "features"]
    return book.select(scores, *where).with_only_columns(*columns)


def newest_id(book: Book, version: int) -> int | None:
    query = sa.select(sa.func.max(scores.c.id)).where(
        scores.c.study == book.study, scores.c.version == version
    )
    newest: int | None = book.connection.scalar(query)
    return newest


def recent(book: Book, version: int, *, runs: int, fewest: int, most: int) -> Sequence[Row]:
    """The new cases of a version's last `runs` runs, and earlier ones while they are too few."""
    own = (scores.c.version == version, ~scores.c.again)
    query = book.select(scores, *own).with_only_columns(scores.c.id, scores.c.run)
    seen: set[int] = set()
    count = 0
    for row in book.all(query.order_by(scores.c.id.desc()).limit(most)):
        if row.run not in seen and len(seen) >= runs and count >= fewest:
            break
        seen.add(row.run)
        count += 1
    return book.latest(scores, *own, limit=count)


def cache_keys(book: Book) -> set[str]:
    query = book.select(scores, scores.c.cache_key.is_not(None))
    return {row.cache_key for row in book.all(query.with_only_columns(scores.c.cache_key))}
