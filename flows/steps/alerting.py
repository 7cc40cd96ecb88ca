"""Which alerts a study's ledger calls for, and sending them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from filelock import FileLock, Timeout

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import crons, is_overdue
from thyroflow.flows.results.scores import Alert
from thyroflow.infra import alerts
from thyroflow.registry.alerts import (
    AlertKind,
    mark_sent,
    open_alerts,
    open_messages,
    set_alerts,
    unsent_alerts,
)
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, RunRecord, last_good_run, last_run, runs_with_cases
from thyroflow.registry.study_events import is_retired
from thyroflow.registry.versions import current_verdicts, loosened_for
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.study.spec import Study

_RUNS_WITHOUT_DRIFT = 7
"""Runs without drift after which its alert closes. With fewer, a borderline shift would flap."""
_MANY_REJECTED = 3
_REJECTED_SHARE = 0.2
_NAMED_DRIFTS = 3
_WAIT_SECONDS = 30

STOPPAGES = (
    AlertKind.FAILED_RUN,
    AlertKind.PAUSED,
    AlertKind.HELD,
    AlertKind.WAITING,
    AlertKind.PACS_DOWN,
)
"""The kinds that say why cases are not being scored."""


def update_alerts(tx: StudyTransaction, study: Study, fallen: str | None) -> None:
    """`fallen` says how the champion's live performance has fallen, if it has."""
    if is_retired(tx):
        return
    history, runs = PromotionHistory.of(tx), runs_with_cases(tx, _RUNS_WITHOUT_DRIFT)
    champion = str(history.champion)
    performance = {}
    if fallen:
        performance[champion] = f"Version {champion}: {fallen} Retrain, or roll it back."
    current = {
        AlertKind.FAILED_RUN: _still_failing(tx),
        AlertKind.OVERDUE: _still_overdue(tx, study),
        AlertKind.QUIET_FEED: _quiet_feed(tx, study, runs),
        AlertKind.BROKEN_TABLE: _broken_tables(tx),
        AlertKind.REJECTIONS: _rejections(runs),
        AlertKind.DRIFT: _drift([run for run in runs if run.version == history.champion]),
        AlertKind.PERFORMANCE: performance,
        AlertKind.FAILED_VALIDATION: _failed_validations(tx, history),
        AlertKind.CHALLENGER_READY: _challenger(tx),
    }
    for kind, causes in current.items():
        set_alerts(tx, kind, causes)


def send_alerts(context: StudyContext) -> None:
    """An alert is marked only once a receiver has it, so a kill can double one but lose none."""
    if not context.home.settings.alert_urls:
        return
    lock = context.home.folder("locks") / f"{context.name}.alerts"
    with suppress(Timeout), FileLock(lock, _WAIT_SECONDS):
        with context.read() as tx:
            unsent = unsent_alerts(tx)
        for alert in unsent:
            if not send_alert(context, alert.kind, alert.message):
                return
            with context.write() as tx:
                mark_sent(tx, alert)


def send_alert(context: StudyContext, kind: AlertKind, message: str) -> bool:
    """Whether a receiver took it. It needs no ledger."""
    title = f"thyroflow: {context.name}: {kind.replace('_', ' ')}"
    return alerts.send(context.home.settings, title, message)


def listed_alerts(context: StudyContext) -> tuple[Alert, ...]:
    with context.read() as tx:
        return tuple(
            Alert(kind=a.kind, message=a.message, since=a.at, sent=a.sent) for a in open_alerts(tx)
        )


def _still_failing(tx: StudyTransaction) -> Mapping[str, str]:
    return {
        kind: message
        for kind, message in open_messages(tx, AlertKind.FAILED_RUN).items()
        if (run := last_run(tx, RunKind(kind))) and run.error
    }


def overdue_runs(tx: StudyTransaction, study: Study) -> dict[str, str]:
    """For whatever keeps a run from succeeding without an alert of its own."""
    already = open_messages(tx, AlertKind.OVERDUE)
    explained = any(alert.kind in STOPPAGES for alert in open_alerts(tx))
    return {
        kind.value: f"A scheduled run ({kind}) has not succeeded in time. Look in Prefect whether "
        "it is still going or was cancelled, and whether thyroflow serve was down."
        for kind in crons(study)
        if (kind.value in already or not explained) and is_overdue(tx, study, kind)
    }


def _still_overdue(tx: StudyTransaction, study: Study) -> Mapping[str, str]:
    """Only `serve` opens it: without one, nobody has promised a run."""
    already = open_messages(tx, AlertKind.OVERDUE)
    return {kind: text for kind, text in overdue_runs(tx, study).items() if kind in already}


def _quiet_feed(tx: StudyTransaction, study: Study, runs: Sequence[RunRecord]) -> Mapping[str, str]:
    decisions, looked = PromotionHistory.of(tx).decisions, last_good_run(tx, RunKind.INBOX)
    if looked is None or not decisions:
        return {}
    since = runs[0].at if runs else decisions[0].at
    if looked.at - since <= timedelta(days=study.schedule.quiet_days):
        return {}
    return {
        "": f"The inbox has had no new case since {since:%Y-%m-%d}. Check the export that fills "
        "it or, if such a pause is usual, raise quiet_days in [schedule]."
    }


def _broken_tables(tx: StudyTransaction) -> Mapping[str, str]:
    run = last_run(tx, RunKind.INBOX)
    if run is None or run.error:
        return open_messages(tx, AlertKind.BROKEN_TABLE)
    message = "A table in the inbox cannot be used. thyroflow status names it and the cause."
    return {table: message for table, _ in run.problems}


def _rejections(runs: Sequence[RunRecord]) -> Mapping[str, str]:
    for run in runs[:1]:
        if run.rejected >= _MANY_REJECTED and run.rejected > _REJECTED_SHARE * run.cases:
            return {
                "": f"{run.rejected} of the last run's {run.cases} cases were rejected. The "
                "reasons are in the outbox. Mend the files, and the next run takes them up."
            }
    return {}


def _drift(runs: Sequence[RunRecord]) -> Mapping[str, str]:
    for run in runs:
        if run.drift:
            named = " ".join(drift.sentence for drift in run.drift[:_NAMED_DRIFTS])
            more = len(run.drift) - _NAMED_DRIFTS
            return {
                str(run.version): f"New cases differ from the training data of version "
                f"{run.version}. {named}{f' {more} more have moved.' if more > 0 else ''} Look for "
                "a change of scanner, protocol or unit, then record outcomes and retrain."
            }
    return {}


def _failed_validations(tx: StudyTransaction, history: PromotionHistory) -> Mapping[str, str]:
    promotion = history.promotion_of(history.champion)
    if promotion is None:
        return {}
    failed = {}
    for verdict in current_verdicts(tx, promotion.version):
        names = [c.name for c in verdict.result.checks if c.verdict is Verdict.FAIL]
        if names and verdict.at > promotion.at:
            failed[f"{promotion.version}:{verdict.cohort}"] = (
                f"The champion, version {promotion.version}, failed a validation on "
                f"{', '.join(names)}. Read the report, and consider thyroflow rollback."
            )
    return failed


def _challenger(tx: StudyTransaction) -> Mapping[str, str]:
    number = challenger(tx)
    if number is None:
        return {}
    passed = " ".join(
        filter(None, [f"Version {number} passed the gate.", loosened_for(tx, number)])
    )
    return {
        str(number): f"{passed} Read its report, then make it the "
        f"champion with thyroflow promote --version {number}."
    }
