"""The outbox's files, and holding the nights when they show work that the ledger has lost."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.flows.failures import AlertedError
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.registry.alerts import AlertKind, open_messages, set_alerts
from thyroflow.registry.folders import OutboxRow
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, RunRecord, find_run, last_good_run
from thyroflow.registry.study_events import EventKind, study_events
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.output import unguarded

_TIME = "%Y%m%d-%H%M%S"
_QUARTER_HOUR = timedelta(minutes=15)


@dataclass(frozen=True, order=True)
class OutboxFile:
    at: datetime
    run: int
    path: Path

    def is_of(self, run: RunRecord | None) -> bool:
        """Whatever the study's time zone was when the file was named."""
        if run is None or run.error:
            return False
        apart = abs(self.at - run.at.replace(microsecond=0))
        return apart.days < 1 and not apart % _QUARTER_HOUR

    def rows(self) -> Iterator[OutboxRow]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file):
                    ids = unguarded(row["case_id"]), unguarded(row["patient_id"])
                    risk = float(row["risk"]) if row["risk"] else None
                    yield OutboxRow(*ids, row["status"], int(row["model_version"]), risk)
        except (KeyError, TypeError, ValueError, csv.Error):
            raise InputError(
                f"{self.path} is no longer as thyroflow wrote it. Move it out of the outbox; its "
                "cases are then delivered again."
            ) from None


def file_of(context: StudyContext, run: RunRecord) -> Path:
    at = run.at.astimezone(zone_of(context.study))
    return context.study.schedule.outbox / f"{context.name}-{at:{_TIME}}-run{run.id}.csv"


def outbox_files(context: StudyContext) -> list[OutboxFile]:
    """The study's, oldest first."""
    name = re.compile(rf"{re.escape(context.name)}-(\d{{8}}-\d{{6}})-run(\d+)\.csv")
    zone = zone_of(context.study)
    return sorted(
        OutboxFile(datetime.strptime(found[1], _TIME).replace(tzinfo=zone), int(found[2]), path)
        for path in context.study.schedule.outbox.glob("*.csv")
        if (found := name.fullmatch(path.name))
    )


def later_work(context: StudyContext) -> list[OutboxFile]:
    """The files of runs that came after the ledger's last, and that nobody has confirmed.

    It does not matter how the ledger came to be older: by `restore`, pg_restore or a snapshot.
    """
    # Listed first, since a run commits before it writes its file.
    files = outbox_files(context)
    with context.read() as tx:
        decisions, last = PromotionHistory.of(tx).decisions, last_good_run(tx, RunKind.INBOX)
        since = last.at if last else decisions[0].at if decisions else None
        confirmed = [event.at for event in study_events(tx, EventKind.RESUMED)][-1:]
        return [
            file
            for file in files
            if since is not None
            and file.at >= since.replace(microsecond=0)
            and all(file.at > at for at in confirmed)
            and not file.is_of(find_run(tx, file.run))
        ]


def hold(context: StudyContext) -> str | None:
    """Why the nights wait for `resume`, if they do. Taking the files away confirms nothing."""
    if later := later_work(context):
        message = (
            f"The nights are held: the outbox has scores up to {later[-1].at:%Y-%m-%d %H:%M} that "
            "the ledger does not know, as after a restore. Repeat any rollback, promotion, void "
            "or forget since the backup, then run thyroflow resume."
        )
        with context.write() as tx:
            set_alerts(tx, AlertKind.HELD, {"": message})
    with context.read() as tx:
        return open_messages(tx, AlertKind.HELD).get("")


def require_not_held(context: StudyContext) -> None:
    if message := hold(context):
        raise AlertedError(message)
