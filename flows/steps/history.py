"""A study's versions, verdicts, decisions and alerts as one list of events."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from thyroflow.flows.results import Result
from thyroflow.infra.home import Home
from thyroflow.registry.alerts import all_alerts
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import DecisionKind, PromotionHistory
from thyroflow.registry.versions import all_verdicts, all_versions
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


def events(tx: StudyTransaction, home: Home) -> list[Event]:
    """Oldest first."""
    found = [*_trainings(tx), *_verdicts(tx, home), *_decisions(tx), *_alerts(tx)]
    return sorted(found, key=lambda event: event.at)


def _trainings(tx: StudyTransaction) -> Iterator[Event]:
    for row in all_versions(tx):
        detail = f"{row.learner} on {row.training_cases:,} cases"
        yield Event(
            at=row.at, kind=f"{row.cause}ed", version=row.number, detail=detail, user=row.user
        )


def _verdicts(tx: StudyTransaction, home: Home) -> Iterator[Event]:
    for row in all_verdicts(tx):
        result = row.result
        cohort = "the hold-out" if row.on_holdout else f"cohort {row.cohort[:8]}"
        detail = f"{result.verdict} on {cohort}, AUC {result.auc:.3f}"
        if row.champion not in (None, row.version):
            detail += f", against version {row.champion}"
        if unmet := [check.name for check in result.checks if check.verdict is not Verdict.PASS]:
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


def _decisions(tx: StudyTransaction) -> Iterator[Event]:
    for row in PromotionHistory.of(tx).decisions:
        if row.kind is DecisionKind.ROLLBACK:
            successor = f"version {row.champion}" if row.champion else "no version"
            kind, detail = "withdrawn", f"by {row.user}: {row.reason}; {successor} is champion"
        elif row.reason:
            kind, detail = "promoted", f"by {row.user}, overriding the gate: {row.reason}"
        else:
            kind, detail = "promoted", "by auto_promote" if row.automatic else f"by {row.user}"
        yield Event(at=row.at, kind=kind, version=row.version, detail=detail, user=row.user)


def _alerts(tx: StudyTransaction) -> Iterator[Event]:
    for row in all_alerts(tx):
        yield Event(at=row.at, kind="alert", version=None, detail=f"{row.kind}: {row.message}")
