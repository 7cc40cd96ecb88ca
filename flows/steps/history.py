"""A study's versions, verdicts, decisions and alerts as one list of events."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from thyroflow.flows.results import Result
from thyroflow.infra.home import Home
from thyroflow.registry.alerts import all_alerts
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.outcomes import retractions
from thyroflow.registry.promotion import Approval, DecisionKind, PromotionHistory, all_approvals
from thyroflow.registry.study_events import study_events
from thyroflow.registry.versions import (
    CohortSetAside,
    TrainedBy,
    all_verdicts,
    all_versions,
    cohorts_set_aside,
)


class Event(Result):
    at: datetime
    kind: str
    version: int | None
    detail: str
    user: str | None = None
    reason: str | None = None
    """What a person typed. It may name a patient, so it is kept apart from `detail`."""
    cases: str | None = None
    """The table of a validation."""
    limits: dict[str, float] | None = None
    loosened: str | None = None
    """Which of a verdict's limits were looser than the defaults."""
    report: Path | None = None


def events(tx: StudyTransaction, home: Home) -> list[Event]:
    """Oldest first."""
    found = [*_trainings(tx), *_verdicts(tx, home), *_decisions(tx), *_judgements(tx), *_alerts(tx)]
    found += [
        Event(
            at=row.at,
            kind=row.kind,
            version=None,
            detail=row.summary,
            user=row.user,
            reason=row.reason or None,
        )
        for row in study_events(tx)
    ]
    return sorted(found, key=lambda event: event.at)


def _trainings(tx: StudyTransaction) -> Iterator[Event]:
    for row in all_versions(tx):
        detail = f"{row.learner} on {row.training_cases:,} cases"
        entered = row.cause is TrainedBy.EQUATION
        yield Event(
            at=row.at,
            kind="entered" if entered else f"{row.cause.removesuffix('e')}ed",
            version=row.number,
            detail=detail,
            user=row.user,
        )


def _verdicts(tx: StudyTransaction, home: Home) -> Iterator[Event]:
    for row in all_verdicts(tx):
        result = row.result
        detail = f"{result.verdict} on {row.where}, AUC {result.auc:.3f}"
        if row.champion not in (None, row.version):
            detail += f", against version {row.champion}"
        if result.unmet:
            detail += f"; not met: {', '.join(result.unmet)}"
        if row.separate_ids:
            detail += "; with --separate-ids"
        yield Event(
            at=row.at,
            kind="gated",
            version=row.version,
            detail=detail,
            user=row.user,
            cases=row.source,
            limits=row.limits,
            loosened=row.loosened,
            report=home.reports / row.report,
        )


def _decisions(tx: StudyTransaction) -> Iterator[Event]:
    for row in PromotionHistory.of(tx).decisions:
        if row.kind is DecisionKind.ROLLBACK:
            successor = f"version {row.champion}" if row.champion else "no version"
            kind, detail = "withdrawn", f"by {row.user}; {successor} is champion"
        elif row.reason:
            kind, detail = "promoted", f"by {row.user}, overriding the gate"
        else:
            kind, detail = "promoted", "by auto_promote" if row.automatic else f"by {row.user}"
        reason = row.reason or row.note
        yield Event(
            at=row.at, kind=kind, version=row.version, detail=detail, user=row.user, reason=reason
        )


def _judgements(tx: StudyTransaction) -> Iterator[Event]:
    """What people decided besides who is champion."""

    def event(row: Approval | CohortSetAside, kind: str, what: str, version: int | None) -> Event:
        detail = f"{what}by {row.user}"
        return Event(
            at=row.at, kind=kind, version=version, detail=detail, user=row.user, reason=row.reason
        )

    for approval in all_approvals(tx):
        yield event(approval, "approved", "", approval.version)
    for taken in retractions(tx):
        detail, reason = f"a case's outcome, by {taken.user}", taken.retraction
        yield Event(
            at=taken.at,
            kind="retracted",
            version=None,
            detail=detail,
            user=taken.user,
            reason=reason,
        )
    for aside in cohorts_set_aside(tx):
        yield event(aside, "set aside", f"cohort {aside.cohort[:8]}, ", None)


def _alerts(tx: StudyTransaction) -> Iterator[Event]:
    for row in all_alerts(tx):
        yield Event(at=row.at, kind="alert", version=None, detail=f"{row.kind}: {row.message}")
