"""What `serve` looks after between runs, so that no night ends without scores or an alert."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from prefect.client.schemas import FlowRun

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.attempts import attempts
from thyroflow.flows.orchestration.deployments import Deployment, Deployments, tolerating_outages
from thyroflow.flows.orchestration.schedule import due_since, previous_time, time_limit
from thyroflow.flows.orchestration.stale_runs import skip_missed_runs
from thyroflow.flows.steps.alerting import overdue_runs, send_alert, send_alerts
from thyroflow.flows.steps.monitoring import ACTIVITY, KILLED, record_failure, record_killed_runs
from thyroflow.flows.steps.retention import remove_old_reports
from thyroflow.flows.terminal import say
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance import logs
from thyroflow.registry.alerts import AlertKind, open_messages, set_alerts
from thyroflow.registry.orm import now
from thyroflow.registry.runs import RunKind, failed_since
from thyroflow.registry.study_events import is_retired

_RESEND_SECONDS = 300
_QUIET_SECONDS = 19
_TIDY_SECONDS = 3600
_START_UP = timedelta(seconds=10)
"""After a scheduled time, by when Prefect has its run if it is ever to have one."""
_UNRECORDED = (
    "It could not start, or could not write to the ledger. Check settings.toml and the home's "
    "disk, and read the run's log in Prefect."
)


@dataclass
class Watch:
    """One study's. It never reads the study's folders, since a share can hang."""

    context: StudyContext
    deployments: dict[RunKind, Deployment]
    _started: datetime = field(default_factory=now)
    _reported: set[Path] = field(default_factory=set)
    _caught_up: dict[RunKind, datetime] = field(default_factory=dict)
    _paused: set[RunKind] = field(default_factory=set)
    _told_outage: bool = False
    _sent: float = field(default_factory=time.monotonic)

    def check_runs(self) -> None:
        """Notice the runs that were killed, and end those that hang."""
        record_killed_runs(self.context)
        for run in attempts(self.context.home, self.context.name):
            limit = time_limit(self.context.study, run.kind)
            if run.alive and now() - run.started > limit and run.file not in self._reported:
                self._reported.add(run.file)
                done = "was stopped" if run.end() else "is still going. Stop that command"
                key = "score_hours" if run.kind is RunKind.INBOX else "retrain_hours"
                cause = (
                    f"It passed its time limit and {done}. Look for a share or a worker that "
                    f"hangs, or raise {key} in [schedule]."
                )
                record_failure(self.context, run.kind, run.started, cause, cause)

    def check_end(self, run: FlowRun) -> None:
        """A run records its own failure, unless it never got as far as the ledger."""
        kinds = [kind for kind, each in self.deployments.items() if each.id == run.deployment_id]
        if kinds and run.state and (run.state.is_crashed() or run.state.is_failed()):
            record_killed_runs(self.context)
            started = run.start_time or run.expected_start_time or now()
            with self.context.read() as tx:
                recorded = failed_since(tx, kinds[0], started)
            if not recorded:
                cause = KILLED if run.state.is_crashed() else _UNRECORDED
                record_failure(self.context, kinds[0], started, cause, cause)

    def check_schedules(self) -> None:
        """Notice a pause, and start a run for a scheduled time that Prefect has let pass."""
        scheduled = {kind: each for kind, each in self.deployments.items() if each.scheduled}
        self._paused = {kind for kind, each in scheduled.items() if each.is_paused()}
        for kind, deployment in scheduled.items():
            if kind in self._paused:
                continue
            skip_missed_runs(deployment.id, keep_newest=True)
            due = previous_time(self.context.study, kind, now())
            if self._caught_up.get(kind) != due and now() > due + _START_UP:
                with self.context.read() as tx:
                    missed = due_since(tx, self.context.study, kind)
                if missed and not deployment.has_run(max(due, self._started), _latest(due)):
                    deployment.start()
                self._caught_up[kind] = due

    def check_alerts(self) -> None:
        """Without the ledger no run can record a failure, so that is told from here, once."""
        try:
            self._update_alerts()
        except ServiceError as error:
            self._told_outage = self._told_outage or send_alert(
                self.context, AlertKind.FAILED_RUN, f"No case can be scored. {error}"
            )
        else:
            self._told_outage = False

    def _update_alerts(self) -> None:
        paused = {
            kind.value: f"{ACTIVITY[kind]} is paused in Prefect. Switch its deployment and its "
            "schedule on again there."
            for kind in self._paused
        }
        with self.context.read() as tx:
            overdue = overdue_runs(tx, self.context.study)
            changed = not is_retired(tx) and (paused, overdue) != (
                open_messages(tx, AlertKind.PAUSED),
                open_messages(tx, AlertKind.OVERDUE),
            )
        if changed:
            with self.context.write() as tx:
                set_alerts(tx, AlertKind.PAUSED, paused)
                set_alerts(tx, AlertKind.OVERDUE, overdue_runs(tx, self.context.study))
        if changed or time.monotonic() - self._sent > _RESEND_SECONDS:
            self._sent = time.monotonic()
            send_alerts(self.context)


@dataclass
class Rounds:
    """Called every few seconds. Prefect and the ledger are asked less often while nothing runs."""

    home: Home
    deployments: Deployments
    watches: Sequence[Watch]
    _ran: float = field(default_factory=time.monotonic)
    _asked: float = -math.inf
    _tidied: float = -math.inf

    def __call__(self) -> None:
        moment = time.monotonic()
        if any(attempts(self.home, watch.context.name) for watch in self.watches):
            self._ran = moment
        if moment - self._ran < _QUIET_SECONDS or moment - self._asked > _QUIET_SECONDS:
            self._asked = moment
            self._look()
        if moment - self._tidied > _TIDY_SECONDS:
            self._tidied = moment
            with tolerating_outages():
                logs.trim(self.home)
            for watch in self.watches:
                with tolerating_outages():
                    remove_old_reports(watch.context)

    def _look(self) -> None:
        """A service that fails one check is no reason to leave out the others, or to stop."""
        with tolerating_outages():
            for run in self.deployments.ended_runs():
                say(_ending(run))
                for watch in self.watches:
                    watch.check_end(run)
        for watch in self.watches:
            for check in (watch.check_runs, watch.check_schedules, watch.check_alerts):
                with tolerating_outages():
                    check()


def _ending(run: FlowRun) -> str:
    ended = f"{(run.end_time or now()).astimezone():%Y-%m-%d %H:%M:%S} {run.name}"
    took = f"{run.state_name} after {run.total_run_time.total_seconds():.0f} s."
    return f"{ended}: {took} {(run.state and run.state.message) or ''}".strip()


def _latest(due: datetime) -> datetime:
    """Prefect moves a time that the clocks skip by the whole gap, and cron only to its end."""
    before, after = (at.utcoffset() or timedelta() for at in (due - timedelta(hours=3), due))
    return now() + max(after - before, timedelta())
