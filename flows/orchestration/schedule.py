"""When a study's runs are due."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from tzlocal import get_localzone_name

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, last_delivered_run
from thyroflow.registry.study_events import is_retired
from thyroflow.registry.versions import newest_version
from thyroflow.tasks.study.spec import Study

_LEAST_GRACE = timedelta(minutes=5)
_MOST_GRACE = timedelta(hours=2)


def zone_of(study: Study) -> ZoneInfo:
    return ZoneInfo(study.schedule.timezone or get_localzone_name() or "UTC")


def crons(study: Study) -> dict[RunKind, str]:
    every = {RunKind.INBOX: study.schedule.score, RunKind.RETRAIN: study.schedule.retrain}
    return {kind: cron for kind, cron in every.items() if cron}


def next_time(study: Study, kind: RunKind, after: datetime) -> datetime:
    return next(CronSim(crons(study)[kind], after.astimezone(zone_of(study))))


def previous_time(study: Study, kind: RunKind, before: datetime) -> datetime:
    return next(CronSim(crons(study)[kind], before.astimezone(zone_of(study)), reverse=True))


def time_limit(study: Study, kind: RunKind) -> timedelta:
    schedule = study.schedule
    return timedelta(
        hours=schedule.score_hours if kind is RunKind.INBOX else schedule.retrain_hours
    )


def due_since(tx: StudyTransaction, study: Study, kind: RunKind) -> datetime | None:
    """The first scheduled time that has passed without a good run."""
    if is_retired(tx):
        return None
    if run := last_delivered_run(tx, kind):
        since = run.started
    elif kind is RunKind.INBOX and (decisions := PromotionHistory.of(tx).decisions):
        since = decisions[0].at
    elif kind is RunKind.RETRAIN and (version := newest_version(tx)):
        since = version.at
    else:
        return None
    due = next_time(study, kind, since)
    return due if due <= now() else None


def is_overdue(tx: StudyTransaction, study: Study, kind: RunKind) -> bool:
    """A run gets until the next one to finish: at least five minutes, and at most two hours."""
    due = due_since(tx, study, kind)
    if due is None:
        return False
    grace = min(max(next_time(study, kind, due) - due, _LEAST_GRACE), _MOST_GRACE)
    return now() > due + grace
