"""Fitting a scorer, and storing it as a version in MLflow and in the ledger."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.cohort import Split, TrainingCohort
from thyroflow.flows.steps.evidence import Challenger, ValidationSet
from thyroflow.flows.steps.provenance import package_versions, settings_of
from thyroflow.registry import models
from thyroflow.registry.identity import Identity, IdentityKey, link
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
from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.learner import Fit
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.evaluation.thresholds import choose_thresholds
from thyroflow.tasks.report.model_sections import training_sections
from thyroflow.tasks.scoring.feature_table import feature_names, labelled
from thyroflow.tasks.scoring.scorer import ModelManifest, Scorer, largest_change
from thyroflow.tasks.study.cohort import suspects

_HEAVY_REPLAYS = 32
"""Cases on which a network is replayed; a table model is replayed on all."""


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    fit: Fit
    training: Labelled
    trained: frozenset[IdentityKey]
    """The patients and images that anything was learnt from."""

    @property
    def out_of_fold_auc(self) -> float | None:
        found = self.fit.out_of_fold
        known = ~np.isnan(found.risk)
        each = fold_aucs(self.training.outcome[known], found.risks[:, known], found.folds[:, known])
        return None if np.isnan(each).all() else float(np.nanmean(each))


@stage("fit")
def fit(run: RunContext, mlflow_run: MlflowRun, cohort: TrainingCohort, split: Split) -> Fitted:
    """Fit the learner on the cluster, and choose thresholds from its out-of-fold risks."""
    study, schema = run.study, run.cohort.schema
    digest = {"cohort.digest": cohort.fingerprint}
    mlflow_run.log_settings(settings_of(run) | digest | package_versions())
    identities, features = list(map(Identity.of, split.training)), feature_names(split.training)
    training = labelled(split.training, link(identities), schema, features)
    executor = DaskExecutor(run.workers.cluster(), _checkpoints(run, cohort), mlflow_run.log_metric)
    found = study.learner.fit(training, executor)

    usable = len(split.training) + sum(not case.problem for case in split.held_out)
    rejected_share = len(split.rejected) / (usable + len(split.rejected))
    sample = found.model.predict(found.model.sample()).risk
    manifest = ModelManifest(
        method=study.method,
        extractor=run.extractor.model_dump(mode="json"),
        extractor_revision=run.extractor.revision,
        table_schema=schema,
        features=features,
        thresholds=choose_thresholds(study.thresholds, training, found.out_of_fold, study.gate),
        profile=Profile.of(
            training.data.table, found.out_of_fold.risk, rejected_share, training.patients
        ),
        parameters=_parameters(training) if study.learner.learns and not found.model.heavy else 0,
        sample_risks=tuple(None if np.isnan(risk) else float(risk) for risk in sample),
    )
    fixed = all(parse_rule(rule).kind == "fixed" for rule in study.thresholds.rules)
    learnt = study.learner.learns or not fixed
    keys = frozenset(key for each in identities for key in each.keys if learnt)
    return Fitted(Scorer(manifest, found.model), found, training, keys)


@stage("register")
def register(run: RunContext, mlflow_run: MlflowRun, fitted: Fitted) -> tuple[Challenger, str]:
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
        some = slice(_HEAVY_REPLAYS if stored.model.heavy else None)
        return largest_change(risk[some], stored.score(cases[some], run.workers.predict).risks.risk)

    return Challenger(
        number=number,
        scorer=fitted.scorer,
        learner=run.study.learner_name,
        mlflow_run=mlflow_run,
        trained=fitted.trained,
        training_cases=len(fitted.training),
        sections=sections,
        replay=replay,
        training=fitted.training,
        out_of_fold=fitted.fit.out_of_fold,
    ), digest


def holdout_set(run: RunContext, cohort: TrainingCohort, split: Split) -> ValidationSet:
    counts = cohort.counts | {"rejected": len(split.rejected), "trained on": len(split.training)}
    records, notes = (
        list(map(CaseRecord.of, split.held_out)),
        [*suspects(run.cohort), *run.cohort.notes],
    )
    return ValidationSet(split.held_out, records, run.cohort.schema, counts, notes=notes)


@stage("record")
def record_version(
    run: RunContext,
    cohort: TrainingCohort,
    challenger: Challenger,
    digest: str,
    verdict: VerdictRecord,
    cause: TrainedBy,
) -> None:
    """Add the version, its patients and its verdict to the ledger."""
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
    )
    with run.write() as tx:
        add_version(tx, version, challenger.trained, verdict)


def _checkpoints(run: RunContext, cohort: TrainingCohort) -> CachedCheckpoints:
    name = f"{run.name}-{cohort.fingerprint}-{run.extractor.revision}"
    return CachedCheckpoints(run.home.cache, name)


def _parameters(training: Labelled) -> int:
    """A number is one parameter, and a category one for each level but the first."""
    return sum(
        1 if column.dtype == np.float64 else column.nunique() - 1
        for _, column in training.data.table.items()
        if column.nunique() > 1
    )
