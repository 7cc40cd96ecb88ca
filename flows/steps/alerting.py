"""Which alerts a study's ledger calls for, and sending them."""

from collections.abc import Mapping, Sequence

from thyroflow.flows.desk import Shelf
from thyroflow.flows.results import Alert
from thyroflow.infra import alerts
from thyroflow.registry.alerts import (
    AlertKind,
    claim_unsent,
    open_alerts,
    open_messages,
    release,
    set_alerts,
)
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.promotion import Reign, challenger
from thyroflow.registry.runs import Kind, last_run, runs_with_news
from thyroflow.registry.versions import standing_verdicts
from thyroflow.tasks.evaluation.verdict import Verdict

_CALM_RUNS = 7
"""Runs without drift after which its alert closes. Sooner, a borderline shift would flap."""
_MANY_REJECTED = 3
_REJECTED_SHARE = 0.2
_NAMED_DRIFTS = 3


def update_alerts(book: Book, fallen: str | None) -> None:
    """`fallen` says how the champion's live performance has fallen, if it has."""
    reign, runs = Reign.of(book), runs_with_news(book, _CALM_RUNS)
    champion = str(reign.champion)
    performance = {}
    if fallen:
        performance[champion] = f"Version {champion}: {fallen} Retrain, or roll it back."
    current = {
        AlertKind.FAILED_RUN: _still_failing(book),
        AlertKind.BROKEN_TABLE: _broken_tables(book),
        AlertKind.REJECTIONS: _rejections(runs),
        AlertKind.DRIFT: _drift([run for run in runs if run.version == reign.champion]),
        AlertKind.PERFORMANCE: performance,
        AlertKind.FAILED_VALIDATION: _failed_validations(book, reign),
        AlertKind.CHALLENGER_READY: _challenger(book),
    }
    for kind, causes in current.items():
        set_alerts(book, kind, causes)


def send_alerts(shelf: Shelf) -> None:
    if not shelf.home.settings.alert_urls:
        return
    with shelf.write() as book:
        unsent = list(claim_unsent(book))
    while unsent:
        title = f"thyroflow: {shelf.name}: {unsent[0].kind.replace('_', ' ')}"
        if not alerts.send(shelf.home.settings, title, unsent[0].message):
            break
        del unsent[0]
    with shelf.write() as book:
        release(book, [alert.id for alert in unsent])


def listed_alerts(book: Book) -> tuple[Alert, ...]:
    return tuple(Alert(kind=a.kind, message=a.message, since=a.at) for a in open_alerts(book))


def _still_failing(book: Book) -> Mapping[str, str]:
    return {
        kind: message
        for kind, message in open_messages(book, AlertKind.FAILED_RUN).items()
        if (run := last_run(book, Kind(kind))) and run.error
    }


def _broken_tables(book: Book) -> Mapping[str, str]:
    run = last_run(book, Kind.INBOX)
    if run is None or run.error:
        return open_messages(book, AlertKind.BROKEN_TABLE)
    message = "A table in the inbox cannot be used. thyroflow status names it and the cause."
    return {table: message for table, _ in run.problems}


def _rejections(runs: Sequence[Row]) -> Mapping[str, str]:
    for run in [run for run in runs if run.kind == Kind.INBOX][:1]:
        cases = run.scored + run.abstained + run.rejected
        if run.rejected >= _MANY_REJECTED and run.rejected > _REJECTED_SHARE * cases:
            return {
                "": f"{run.rejected} of the last run's {cases} cases were rejected. The reasons "
                "are in the outbox. Mend the files, and the next run takes them up again."
            }
    return {}


def _drift(runs: Sequence[Row]) -> Mapping[str, str]:
    for run in runs:
        if run.drift:
            named = " ".join(drift["sentence"] for drift in run.drift[:_NAMED_DRIFTS])
            more = len(run.drift) - _NAMED_DRIFTS
            return {
                str(run.version): f"New cases differ from the training data of version "
                f"{run.version}. {named}{f' {more} more have moved.' if more > 0 else ''} Look for "
                "a change of scanner, protocol or unit, then record outcomes and retrain."
            }
    return {}


def _failed_validations(book: Book, reign: Reign) -> Mapping[str, str]:
    promotion = reign.promotion_of(reign.champion)
    if promotion is None:
        return {}
    failed = {}
    for verdict in standing_verdicts(book, promotion.version):
        names = [c.name for c in verdict.judgement.checks if c.verdict is Verdict.FAIL]
        if names and verdict.row.at > promotion.at:
            failed[f"{promotion.version}:{verdict.row.cohort}"] = (
                f"The champion, version {promotion.version}, failed a validation on "
                f"{', '.join(names)}. Read the report, and consider thyroflow rollback."
            )
    return failed


def _challenger(book: Book) -> Mapping[str, str]:
    number = challenger(book)
    if number is None:
        return {}
    return {
        str(number): f"Version {number} passed the gate. Read its report, then make it the "
        f"champion with thyroflow promote --version {number}."
    }
