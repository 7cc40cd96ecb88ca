"""After anything has happened to a study: MLflow's aliases, its alerts, and its page."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from zoneinfo import ZoneInfo

from thyroflow.flows.context import RunContext, StudyContext
from thyroflow.flows.failures import log_error, public_cause
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.alerting import send_alerts, update_alerts
from thyroflow.flows.steps.study_page import write_page
from thyroflow.infra import alerts
from thyroflow.infra.errors import ServiceError
from thyroflow.registry import models
from thyroflow.registry.alerts import AlertKind, open_messages, set_alerts
from thyroflow.registry.live_performance import diagnosed_by_version, validated_auc
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.live import Live, has_fallen, live_performance

_ACTIVITY = {RunKind.INBOX: "Scoring the inbox", RunKind.RETRAIN: "Retraining"}


@stage("publish")
def publish(run: RunContext) -> None:
    """Bring MLflow's aliases, the alerts and the study's page up to date with the ledger."""
    models.mirror(run.mlflow, run.ledger, run.name)
    refresh_monitoring(run)


def refresh_monitoring(context: StudyContext) -> dict[int, Live]:
    """Returns each version's live performance."""
    with context.read() as tx:
        cases, champion = diagnosed_by_version(tx), PromotionHistory.of(tx).champion
    live = {n: live_performance(c.outcome, c.risk, c.call, c.patients) for n, c in cases.items()}
    with context.write() as tx:
        fallen = None
        if champion is not None and champion in live:
            fallen = has_fallen(live[champion], validated_auc(tx, champion), context.study.gate)
        update_alerts(tx, fallen)
    send_alerts(context)
    write_page(context, zone_of(context.study), cases)
    return live


@contextmanager
def record_failures(context: StudyContext, kind: RunKind) -> Iterator[None]:
    """For runs that nobody watches: a failure is logged, recorded, alerted and shown."""
    started = now()
    try:
        yield
    except Exception as error:
        logged = log_error(context.home.path, error)
        message = f"{_ACTIVITY[kind]} failed. {public_cause(error)} {logged}".strip()
        try:
            with context.write() as tx:
                cause = f"{str(error) or type(error).__name__} {logged}".strip()
                add_run(tx, RunRecord(kind=kind, started=started, error=cause))
                others = open_messages(tx, AlertKind.FAILED_RUN)
                set_alerts(tx, AlertKind.FAILED_RUN, others | {kind.value: message})
        except ServiceError:
            # Without the ledger there is no telling whether this was sent before.
            alerts.send(context.home.settings, f"thyroflow: {context.name}: failed run", message)
        else:
            # What failed the run, such as a full disk, may fail this too, and matters more.
            with suppress(Exception):
                _show_failure(context)
        raise


def _show_failure(context: StudyContext) -> None:
    send_alerts(context)
    zone = ZoneInfo("UTC")
    with suppress(InputError):
        zone = zone_of(context.study)
    with context.read() as tx:
        cases = diagnosed_by_version(tx)
    write_page(context, zone, cases)
