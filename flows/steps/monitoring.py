"""After anything has happened to a study: MLflow's aliases, its alerts, and its heartbeat."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from thyroflow.flows.context import RunContext, StudyContext
from thyroflow.flows.failures import AlertedError, log_error, public_cause
from thyroflow.flows.orchestration.attempts import attempt, attempts
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.alerting import send_alert, send_alerts, update_alerts
from thyroflow.flows.steps.health import problems
from thyroflow.infra import alerts
from thyroflow.infra.errors import ServiceError
from thyroflow.registry import models
from thyroflow.registry.alerts import AlertKind, open_messages, set_alerts
from thyroflow.registry.live_performance import (
    diagnosed_by_version,
    live_basis,
    record_live,
    recorded_live,
    validated_auc,
)
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.tasks.evaluation.live import Live, has_fallen, live_performance

ACTIVITY = {RunKind.INBOX: "Scoring the inbox", RunKind.RETRAIN: "Retraining"}
KILLED = (
    "Its process was killed, as by a restart or for lack of memory. Nothing is lost, and the next "
    "run goes on; if this recurs, read the system's log."
)


@stage("publish")
def publish(run: RunContext, *, heartbeat: bool = False) -> None:
    """Bring MLflow's aliases and the alerts up to date with the ledger."""
    models.mirror(run.mlflow, run.ledger, run.name)
    if heartbeat:
        _beat(run)
    with run.read() as tx:
        champion = PromotionHistory.of(tx).champion
        known = recorded_live(tx, live_basis(tx, champion))
    if known:
        _update_alerts(run, champion, known.live)
    else:
        refresh_monitoring(run)


def refresh_monitoring(context: StudyContext) -> dict[int, Live]:
    """Returns each version's live performance."""
    with context.read() as tx:
        champion = PromotionHistory.of(tx).champion
        # The basis first: if the ledger changes in between, the record is then out of date.
        basis, cases = live_basis(tx, champion), diagnosed_by_version(tx)
    live = {n: live_performance(c.outcome, c.risk, c.call, c.patients) for n, c in cases.items()}
    own = None if champion is None else live.get(champion)
    with context.write() as tx:
        record_live(tx, basis, own)
    _update_alerts(context, champion, own)
    return live


def _update_alerts(context: StudyContext, champion: int | None, live: Live | None) -> None:
    study = context.study
    with context.write() as tx:
        fallen = None
        if champion is not None and live:
            fallen = has_fallen(live, validated_auc(tx, champion), study.gate)
        update_alerts(tx, study, fallen)
    send_alerts(context)


@contextmanager
def record_failures(context: StudyContext, kind: RunKind) -> Iterator[None]:
    """For runs that nobody watches: a failure is logged, recorded and alerted, and so is a kill."""
    record_killed_runs(context)
    started = now()
    try:
        with attempt(context.home, context.name, kind):
            yield
    except Exception as error:
        logged = log_error(context.home.path, error)
        public = None if isinstance(error, AlertedError) else f"{public_cause(error)} {logged}"
        cause = f"{str(error) or type(error).__name__} {logged}"
        record_failure(context, kind, started, cause.strip(), public and public.strip())
        raise


def record_killed_runs(context: StudyContext) -> None:
    for killed in attempts(context.home, context.name):
        if not killed.alive:
            record_failure(context, killed.kind, killed.started, KILLED, KILLED)
            killed.clear()


def record_failure(
    context: StudyContext, kind: RunKind, started: datetime, cause: str, public: str | None
) -> None:
    """`cause` is for the ledger and `public` for the alert. It is None if one is open already."""
    message = f"{ACTIVITY[kind]} failed. {public or cause}"
    try:
        with context.write() as tx:
            add_run(tx, RunRecord(kind=kind, started=started, error=cause))
            others = open_messages(tx, AlertKind.FAILED_RUN)
            # Another cause has another cure, so it is a new alert.
            if others.pop(kind.value, None) != message:
                set_alerts(tx, AlertKind.FAILED_RUN, others)
            if public:
                set_alerts(tx, AlertKind.FAILED_RUN, others | {kind.value: message})
    except ServiceError:
        # Without the ledger there is no telling whether this was sent before.
        send_alert(context, AlertKind.FAILED_RUN, message)
    else:
        # What failed the run, such as a full disk, may fail this too, and matters more.
        with suppress(Exception):
            send_alerts(context)


def _beat(context: StudyContext) -> None:
    """The home's heartbeat stands for all its studies, so that none hides another's silence."""
    home, names = context.home, context.ledger.studies().keys() - {context.name}
    answers = {"heartbeat_urls": alerts.beat(home.settings, context.name)}
    if home.settings.heartbeat_url and not any(
        problems(StudyContext(home, name, context.actor))
        for name in names - home.settings.heartbeat_urls.keys()
    ):
        answers["heartbeat_url"] = alerts.beat(home.settings)
    failed = {
        setting: f"The heartbeat in {setting} did not arrive. Run thyroflow alerts --test."
        for setting, answered in answers.items()
        if answered is False
    }
    with context.write() as tx:
        set_alerts(tx, AlertKind.HEARTBEAT_FAILED, failed)
