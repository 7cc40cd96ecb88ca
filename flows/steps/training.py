"""Fitting a scorer, and storing it as a version in MLflow and in the ledger."""

import math
from collections.abc import Sequence

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.cohort import Split, TrainingCohort
from thyroflow.flows.steps.cross_validation import awaits_holdout, cross_validate_training
from thyroflow.flows.steps.evidence import Challenger, ValidationSet
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.outliner import (
    LEARNT_FROM,
    learn_outliner,
    measured_with,
    outline_examples,
)
from thyroflow.flows.steps.provenance import package_versions, settings_of
from thyroflow.registry import models
from thyroflow.registry.identity import Identity
from thyroflow.registry.predictions import Prediction, add_predictions
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import (
    TrainedBy,
    VerdictRecord,
    VersionRecord,
    add_version,
    newest_version,
)
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.report.model_sections import training_sections
from thyroflow.tasks.scoring.fitting import Fitted, fit_scorer, learns_from_patients
from thyroflow.tasks.scoring.scorer import largest_change
from thyroflow.tasks.study.cohort import suspects

_HEAVY_REPLAYS = 32
"""Cases on which a network is replayed; a table model is replayed on all."""


@stage("fit")
def fit(
    run: RunContext, mlflow_run: MlflowRun, cohort: TrainingCohort, split: Split
) -> tuple[Fitted, Split]:
    """Fit any outliner and the learner on the cluster, and choose thresholds out of fold.

    The cases come back as the scorer measures them.
    """
    digest = {"cohort.digest": cohort.digest, "training.digest": cohort.fingerprint}
    examples = outline_examples(run, split) if run.study.outline.learn else None
    digest |= {LEARNT_FROM: examples.digest} if examples else {}
    mlflow_run.log_settings(settings_of(run) | digest | package_versions())

    def log_metric(name: str, value: float, step: int) -> None:
        mlflow_run.log_metric(f"training.{name}", value, step)

    executor = DaskExecutor(run.workers.cluster(), _checkpoints(run, cohort), log_metric)
    extractor = run.extractor
    if examples:
        extractor = extractor.with_networks(outliner=learn_outliner(run, examples, executor))
        split = measured_with(Extraction(extractor, run.workers), split)
    cases, patients = split.training, split.patients
    usable = len(cases) + sum(not case.problem for case in split.held_out)
    rejected = len(split.rejected) / (usable + len(split.rejected))
    schema = run.cohort.schema
    return fit_scorer(run.study, extractor, schema, cases, patients, rejected, executor), split


@stage("register")
def register(
    run: RunContext, mlflow_run: MlflowRun, split: Split, fitted: Fitted
) -> tuple[Challenger, str]:
    """Store the scorer in MLflow's registry. Returns the version and the digest of its files."""
    sections = training_sections(fitted.fit)
    mlflow_run.log_sections(sections)
    with run.read() as tx:
        newest = newest_version(tx)
    after = newest.number if newest else 0
    number, digest = models.register(mlflow_run, run.name, fitted.scorer, after, run.home.path)

    def replay(cases: Sequence[Case], risk: Floats) -> float:
        try:
            stored = models.load(run.mlflow, run.name, number, mlflow_run.id, digest)
        except DamagedError:
            return math.inf
        if stored.model.heavy and len(cases) > _HEAVY_REPLAYS:
            # A risk may depend on the other views in its table, so both score the same few.
            cases = cases[:_HEAVY_REPLAYS]
            risk = fitted.scorer.score(cases, run.workers.predict).risks.risk
        return largest_change(risk, stored.score(cases, run.workers.predict).risks.risk)

    trained = {key for case in split.training for key in Identity.of(case).keys}
    return Challenger(
        number=number,
        scorer=fitted.scorer,
        learner=run.study.learner_name,
        mlflow_run=mlflow_run,
        trained=trained if learns_from_patients(run.study) else (),
        training_cases=len(fitted.training),
        sections=sections,
        replay=replay,
        training=fitted.training,
        out_of_fold=fitted.fit.out_of_fold,
    ), digest


def validation_set(
    run: RunContext, cohort: TrainingCohort, split: Split, fitted: Fitted
) -> ValidationSet:
    """The hold-out or, while `share = 0` leaves too few, the training cases cross-validated."""
    counts = cohort.counts | {"rejected": len(split.rejected), "trained on": len(split.training)}
    notes = [*suspects(run.cohort), *run.cohort.notes, *cohort.notes, *split.notes]
    cases, scored = split.held_out, None
    if awaits_holdout(run, split):
        if waiting := sum(not case.problem for case in cases):
            counts["held out for later"] = waiting
            notes.append(f"{waiting:,} later cases are held out, until there are enough to judge.")
        cases, scored = cross_validate_training(run, split, fitted, _checkpoints(run, cohort))
    records = list(map(CaseRecord.of, cases))
    return ValidationSet(
        cases, records, run.cohort.schema, counts, notes=notes, cross_validated=scored
    )


@stage("record")
def record_version(
    run: RunContext,
    cohort: TrainingCohort,
    challenger: Challenger,
    digest: str,
    verdict: VerdictRecord,
    predictions: Sequence[Prediction],
    cause: TrainedBy,
) -> None:
    """Add the version, its patients, their risks and its verdict to the ledger."""
    _checkpoints(run, cohort).clear()
    version = VersionRecord(
        number=challenger.number,
        mlflow_run=challenger.mlflow_run.id,
        digest=digest,
        fingerprint=cohort.fingerprint,
        learner=challenger.learner,
        schema=run.cohort.schema,
        extractor_revision=run.extractor.revision,
        training_cases=challenger.training_cases,
        cause=cause,
        user=run.actor.name,
        at=verdict.at,
        recipe=cohort.recipe,
        has_applicability=challenger.scorer.has_applicability,
    )
    with run.write() as tx:
        add_version(tx, version, challenger.trained, verdict)
        add_predictions(tx, challenger.number, predictions)


def _checkpoints(run: RunContext, cohort: TrainingCohort) -> CachedCheckpoints:
    name = f"{run.name}-{cohort.fingerprint}-{run.extractor.revision}"
    return CachedCheckpoints(run.home.cache, name)
