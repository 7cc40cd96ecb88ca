"""Every version of a study, and every verdict, decision and alert. It starts no server."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.results import Result
from thyroflow.flows.steps.history import Event, events
from thyroflow.infra.home import Home
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.versions import all_versions, deciding_verdict, loosened_for
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Verdict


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
    loosened: str | None
    report: Path


class History(Result):
    study: str
    champion: int | None
    versions: tuple[Version, ...]
    events: tuple[Event, ...]


def history(study: StudySource, *, home: Location | None = None) -> History:
    """List every version of a study, and every verdict, decision and alert."""
    context = StudyContext.open(study, home)
    with context.read() as tx:
        return History(
            study=context.name,
            champion=PromotionHistory.of(tx).champion,
            versions=tuple(_versions(tx, context.home)),
            events=tuple(events(tx, context.home)),
        )


def _versions(tx: StudyTransaction, home: Home) -> Iterator[Version]:
    promotions = PromotionHistory.of(tx)
    roles: dict[int | None, str] = dict.fromkeys(promotions.withdrawn, "withdrawn")
    roles |= {challenger(tx): "challenger", promotions.champion: "champion"}
    for row in all_versions(tx):
        verdict = deciding_verdict(tx, row.number)
        yield Version(
            version=row.number,
            learner=row.learner,
            trained_at=row.at,
            training_cases=row.training_cases,
            verdict=verdict.result.verdict,
            auc=verdict.result.auc,
            role=roles.get(row.number),
            override=promotions.override_of(row.number),
            loosened=loosened_for(tx, row.number),
            report=home.reports / verdict.report,
        )
