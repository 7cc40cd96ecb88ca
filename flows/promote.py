"""The flow `promote`: make a version the champion."""

from typing import Any

from prefect import flow

from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import Promoted
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.promotion import promote_version
from thyroflow.flows.steps.scoring import load_for_scoring
from thyroflow.registry.promotion import approvers, objection
from thyroflow.registry.versions import deciding_verdict, loosened_for


@flow(name="promote", flow_run_name="promote {study}")
def promote(
    study: str, version: int | None = None, override: Any = None, reason: Any = None
) -> Promoted:
    """Make a version, by default the newest, the champion. Only a command can override the gate."""
    with open_run(study) as run:
        number = run.version(version).number
        run.promotions().refuse_withdrawn(number)
        load_for_scoring(run, number)
        typed = [each.value if isinstance(each, Private) else None for each in (override, reason)]
        refusal = promote_version(run, number, run.actor, *typed)
        publish(run)
        with run.read() as tx:
            history, verdict = run.promotions(), deciding_verdict(tx, number)
            approved = run.actor.name in approvers(tx, number)
            awaiting = approved and bool(typed[0] or not objection(tx, number))
            loosened = loosened_for(tx, number)
        return Promoted(
            study=study,
            version=number,
            verdict=verdict.result.verdict,
            promoted=not refusal,
            refusal=refusal,
            awaiting_approval=awaiting,
            loosened=loosened,
            override=history.override_of(number),
            champion=history.champion,
            checks=verdict.result.checks,
            report=run.home.reports / verdict.report,
        )
