"""Every version of a study, and every verdict, decision and alert. It starts no server."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Result
from thyroflow.infra.home import Home
from thyroflow.registry import schema
from thyroflow.registry.ledger import Book
from thyroflow.registry.promotion import PROMOTION, Reign, challenger
from thyroflow.registry.versions import all_verdicts, deciding_verdict
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Verdict


class Event(Result):
    at: datetime
    kind: str
    version: int | None
    detail: str
    user: str | None = None
    cases: str | None = None
    """The table of a validation."""
    limits: dict[str, float] | None = None
    report: Path | None = None


class Version(Result):
    version: int
    learner: str
    trained_at: datetime
    training_cases: int
    verdict: Verdict
    auc: Estimate
    role: str | None
    """`champion`, `challenger` or `withdrawn`."""
    override: str | None
    report: Path


class History(Result):
    study: str
    champion: int | None
    versions: tuple[Version, ...]
    events: tuple[Event, ...]


def history(study: StudySource, *, home: Location | None = None) -> History:
    desk = Desk.open(study, home)
    with desk.read() as book:
        return History(
            study=desk.name,
            champion=Reign.of(book).champion,
            versions=tuple(_versions(book, desk.home)),
            events=tuple(events(book, desk.home)),
        )


def events(book: Book, home: Home) -> list[Event]:
    """Oldest first."""
    found = [*_trainings(book), *_verdicts(book, home), *_decisions(book), *_alerts(book)]
    return sorted(found, key=lambda event: event.at)


def _versions(book: Book, home: Home) -> Iterator[Version]:
    reign = Reign.of(book)
    roles: dict[int | None, str] = dict.fromkeys(reign.withdrawn, "withdrawn")
    roles |= {challenger(book): "challenger", reign.champion: "champion"}
    for row in book.rows(schema.versions):
        verdict = deciding_verdict(book, row.number)
        yield Version(
            version=row.number,
            learner=row.learner,
            trained_at=row.at,
            training_cases=row.training_cases,
            verdict=verdict.judgement.verdict,
            auc=verdict.judgement.auc,
            role=roles.get(row.number),
            override=reign.override_of(row.number),
            report=home.reports / verdict.row.report,
        )


def _trainings(book: Book) -> Iterator[Event]:
    for row in book.rows(schema.versions):
        detail = f"{row.learner} on {row.training_cases:,} cases"
        yield Event(
            at=row.at, kind=f"{row.cause}ed", version=row.number, detail=detail, user=row.user
        )


def _verdicts(book: Book, home: Home) -> Iterator[Event]:
    for verdict in all_verdicts(book):
        row, judgement = verdict.row, verdict.judgement
        cohort = "the hold-out" if verdict.on_holdout else f"cohort {row.cohort[:8]}"
        detail = f"{judgement.verdict} on {cohort}, AUC {judgement.auc:.3f}"
        if row.champion not in (None, row.version):
            detail += f", against version {row.champion}"
        if unmet := [check.name for check in judgement.checks if check.verdict is not Verdict.PASS]:
            detail += f"; not met: {', '.join(unmet)}"
        yield Event(
            at=row.at,
            kind="gated",
            version=row.version,
            detail=detail,
            user=row.user,
            cases=row.source,
            limits=row.limits,
            report=home.reports / row.report,
        )


def _decisions(book: Book) -> Iterator[Event]:
    for row in Reign.of(book).decisions:
        if row.kind != PROMOTION:
            successor = f"version {row.champion}" if row.champion else "no version"
            kind, detail = "withdrawn", f"by {row.user}: {row.reason}; {successor} is champion"
        elif row.reason:
            kind, detail = "promoted", f"by {row.user}, overriding the gate: {row.reason}"
        else:
            kind, detail = "promoted", "by auto_promote" if row.automatic else f"by {row.user}"
        yield Event(at=row.at, kind=kind, version=row.version, detail=detail, user=row.user)


def _alerts(book: Book) -> Iterator[Event]:
    for row in book.rows(schema.alerts):
        yield Event(at=row.at, kind="alert", version=None, detail=f"{row.kind}: {row.message}")
