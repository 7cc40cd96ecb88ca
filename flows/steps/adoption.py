"""Making a version of a scorer that no training of this study has fitted."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.evidence import Challenger
from thyroflow.registry import models
from thyroflow.registry.identity import IdentityKey
from thyroflow.registry.linkage import record_identities
from thyroflow.registry.predictions import Prediction, add_predictions
from thyroflow.registry.tracking import MlflowRun, tracked
from thyroflow.registry.versions import (
    TrainedBy,
    VerdictRecord,
    VersionRecord,
    add_version,
    newest_version,
)
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.scoring.scorer import Scorer


@dataclass(frozen=True)
class Adoptee:
    scorer: Scorer
    cause: TrainedBy
    learner: str
    fingerprint: str
    """Equal for the same model, so that a failure or a withdrawal follows it."""
    settings: Mapping[str, str]
    sections: Sequence[Section] = ()
    training_cases: int = 0
    trained: Collection[IdentityKey] = ()


@contextmanager
def registered(run: RunContext, adoptee: Adoptee) -> Iterator[tuple[Challenger, str]]:
    """The version as MLflow gives it back, and its digest. The block gates and records it."""
    models.claim(run.mlflow, run.ledger, run.name)
    with tracked(run.mlflow, run.name) as mlflow_run:
        yield _register(run, mlflow_run, adoptee)


@stage("register")
def _register(run: RunContext, mlflow_run: MlflowRun, adoptee: Adoptee) -> tuple[Challenger, str]:
    """Store the scorer in MLflow's registry, and load it from there."""
    mlflow_run.log_settings(adoptee.settings)
    mlflow_run.log_sections(adoptee.sections)
    with run.read() as tx:
        after = newest.number if (newest := newest_version(tx)) else 0
    number, digest = models.register(mlflow_run, run.name, adoptee.scorer, after, run.home.path)
    stored = models.load(run.mlflow, run.name, number, mlflow_run.id, digest)
    return Challenger(
        number=number,
        scorer=stored,
        learner=adoptee.learner,
        mlflow_run=mlflow_run,
        trained=adoptee.trained,
        training_cases=adoptee.training_cases,
        sections=adoptee.sections,
        replay=lambda *_: stored.sample_error,
    ), digest


@stage("record")
def record_adoption(
    run: RunContext,
    adoptee: Adoptee,
    challenger: Challenger,
    digest: str,
    verdict: VerdictRecord,
    predictions: Sequence[Prediction] = (),
) -> None:
    """Add the version, its verdict, and the patients that it has learnt from here."""
    manifest = adoptee.scorer.manifest
    version = VersionRecord(
        number=challenger.number,
        mlflow_run=challenger.mlflow_run.id,
        digest=digest,
        fingerprint=adoptee.fingerprint,
        learner=adoptee.learner,
        schema=manifest.table_schema,
        extractor_revision=manifest.extractor_revision,
        training_cases=adoptee.training_cases,
        cause=adoptee.cause,
        user=run.actor.name,
        at=verdict.at,
        has_applicability=adoptee.scorer.has_applicability,
    )
    identities = [record.identity for record in verdict.cases]
    with run.write() as tx:
        add_version(tx, version, adoptee.trained, verdict)
        record_identities(tx, identities)
        add_predictions(tx, challenger.number, predictions)
