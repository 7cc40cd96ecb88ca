"""Which alerts a study's ledger calls for, and sending them."""

from collections.abc import Mapping, Sequence

from thyroflow.flows.context import StudyContext
from thyroflow.flows.results.scores import Alert
from thyroflow.infra import alerts
from thyroflow.registry.alerts import (
    AlertKind,
    claim_unsent,
    mark_unsent,
    open_alerts,
    open_messages,
    set_alerts,
)
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, RunRecord, last_run, runs_with_cases
from thyroflow.registry.versions import current_verdicts
from thyroflow.tasks.evaluation.verdict import Verdict

_RUNS_WITHOUT_DRIFT = 7
"""Runs without drift after which its alert closes. With fewer, a borderline shift would flap."""
_MANY_REJECTED = 3
_REJECTED_SHARE = 0.2
_NAMED_DRIFTS = 3


def update_alerts(tx: StudyTransaction, fallen: str | None) -> None:
    """`fallen` says how the champion's live performance has fallen, if it has."""
    history, runs = PromotionHistory.of(tx), runs_with_cases(tx, _RUNS_WITHOUT_DRIFT)
    champion = str(history.champion)
    performance = {}
    if fallen:
        performance[champion] = f"Version {champion}: {fallen} Retrain, or roll it back."
    current = {
        AlertKind.FAILED_RUN: _still_failing(tx),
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
    if not context.home.settings.alert_urls:
        return
    with context.write() as tx:
        unsent = claim_unsent(tx)
    while unsent:
        title = f"thyroflow: {context.name}: {unsent[0].kind.replace('_', ' ')}"
        if not alerts.send(context.home.settings, title, unsent[0].message):
            break
        del unsent[0]
    with context.write() as tx:
        mark_unsent(tx, unsent)


def listed_alerts(context: StudyContext) -> tuple[Alert, ...]:
    with context.read() as tx:
        return tuple(Alert(kind=a.kind, message=a.message, since=a.at) for a in open_alerts(tx))


def _still_failing(tx: StudyTransaction) -> Mapping[str, str]:
    return {
        kind: message
        for kind, message in open_messages(tx, AlertKind.FAILED_RUN).items()
        if (run := last_run(tx, RunKind(kind))) and run.error
    }


def _broken_tables(tx: StudyTransaction) -> Mapping[str, str]:
    run = last_run(tx, RunKind.INBOX)
    if run is None or run.error:
        return open_messages(tx, AlertKind.BROKEN_TABLE)
    message = "A table in the inbox cannot be used. thyroflow status names it and the cause."
    return {table: message for table, _ in run.problems}


def _rejections(runs: Sequence[RunRecord]) -> Mapping[str, str]:
    for run in [run for run in runs if run.kind == RunKind.INBOX][:1]:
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
    return {
        str(number): f"Version {number} passed the gate. Read its report, then make it the "
        f"champion with thyroflow promote --version {number}."
    }
