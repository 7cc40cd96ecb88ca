"""Make a version the champion."""

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Promoted
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.promoting import promote_version
from thyroflow.flows.steps.review import review
from thyroflow.registry.promotion import Reign
from thyroflow.registry.versions import deciding_verdict, find_version
from thyroflow.tasks.core.errors import InputError


def promote(
    study: StudySource,
    *,
    version: int | None = None,
    override: str | None = None,
    home: Location | None = None,
) -> Promoted:
    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is kept with the version.")
    desk = Desk.open(study, home)
    with desk.read() as book:
        number = find_version(book, version).number
        Reign.of(book).refuse_withdrawn(number)

    def flow(session: Session) -> Promoted:
        stage("load", session.load, number)
        refusal = promote_version(session, number, override)
        session.mirror()
        stage("review", review, desk)
        with desk.read() as book:
            reign, verdict = Reign.of(book), deciding_verdict(book, number)
        return Promoted(
            study=desk.name,
            version=number,
            verdict=verdict.judgement.verdict,
            promoted=not refusal,
            refusal=refusal,
            override=reign.override_of(number),
            champion=reign.champion,
            checks=verdict.judgement.checks,
            report=desk.home.reports / verdict.row.report,
        )

    return run_flow("promote", desk, flow)
