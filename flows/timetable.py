"""When a study's runs are due."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from tzlocal import get_localzone_name

from thyroflow.registry import schema
from thyroflow.registry.ledger import Book
from thyroflow.registry.promotion import Reign
from thyroflow.registry.runs import Kind, last_delivered_run
from thyroflow.tasks.study.spec import Study

_LEAST_GRACE = timedelta(minutes=5)
_MOST_GRACE = timedelta(hours=2)


def zone_named(timezone: str | None) -> ZoneInfo:
    """Without a name, the machine's."""
    return ZoneInfo(timezone or get_localzone_name() or "UTC")


def zone_of(study: Study) -> ZoneInfo:
    return zone_named(study.schedule.timezone)


def crons(study: Study) -> dict[Kind, str]:
    every = {Kind.INBOX: study.schedule.score, Kind.RETRAIN: study.schedule.retrain}
    return {kind: cron for kind, cron in every.items() if cron}


def next_time(study: Study, kind: Kind, after: datetime) -> datetime:
    return next(CronSim(crons(study)[kind], after.astimezone(zone_of(study))))


def due_since(book: Book, study: Study, kind: Kind) -> datetime | None:
    """The first scheduled time that has passed without a good run."""
    if run := last_delivered_run(book, kind):
        since = run.started
    elif kind is Kind.INBOX and (decisions := Reign.of(book).decisions):
        since = decisions[0].at
    elif kind is Kind.RETRAIN and (version := book.last(schema.versions)):
        since = version.at
    else:
        return None
    due = next_time(study, kind, since)
    return due if due <= schema.now() else None


def is_overdue(book: Book, study: Study, kind: Kind) -> bool:
    """A run gets until the next one to finish: at least five minutes, and at most two hours."""
    due = due_since(book, study, kind)
    if due is None:
        return False
    grace = min(max(next_time(study, kind, due) - due, _LEAST_GRACE), _MOST_GRACE)
    return schema.now() > due + grace
