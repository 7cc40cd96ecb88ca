"""The flow `retrain`: train if anything has changed, and promote if the study allows it."""

from dataclasses import replace
from typing import Any

from prefect import flow
from prefect.client.schemas import State

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stale_runs import skipped
from thyroflow.flows.results.versions import Retrained
from thyroflow.flows.runs import open_run, reason_to_skip
from thyroflow.flows.steps.cohort import TrainingCohort, assemble_cohort, lacks_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.promotion import promote_version
from thyroflow.flows.train import train_version
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.versions import TrainedBy, find_version, newest_version


@flow(name="retrain", flow_run_name="retrain {study}")
def retrain(study: str) -> Retrained | State[Any]:
    """Train a new version if the cohort, the outcomes or the extractor have changed."""
    with open_run(study, RunKind.RETRAIN) as run:
        if reason := reason_to_skip(run, RunKind.RETRAIN):
            return skipped(reason)
        result = None
        if not lacks_cohort(run):
            cohort = assemble_cohort(run, Extraction(run.extractor, run.workers))
            if _changed(run, cohort):
                result = train_version(run, cohort, TrainedBy.RETRAIN)
        if run.study.schedule.auto_promote and (number := _awaiting_promotion(run)):
            refusal = promote_version(run, number, replace(run.actor, automatic=True))
            result = result and result.after_promotion(refusal)
        with run.write() as tx:
            version = result.version if result else None
            add_run(tx, RunRecord(kind=RunKind.RETRAIN, started=run.started, version=version))
        publish(run)
        return Retrained(study=study, trained=result, champion=run.promotions().champion)


def _changed(run: RunContext, cohort: TrainingCohort) -> bool:
    with run.read() as tx:
        newest = newest_version(tx)
    now = cohort.fingerprint, run.extractor.revision
    return newest is None or (newest.fingerprint, newest.extractor_revision) != now


def _awaiting_promotion(run: RunContext) -> int | None:
    """The newest version, if a retraining made it, it passed, and nobody has decided since.

    That is the version just trained, or one whose run was killed before it could promote.
    """
    with run.read() as tx:
        newest = find_version(tx, None)
        undecided = all(decision.at < newest.at for decision in PromotionHistory.of(tx).decisions)
        ready = newest.cause is TrainedBy.RETRAIN and undecided and challenger(tx) == newest.number
    return newest.number if ready else None
