"""The flow `recalibrate`: a version's risks fitted to another cohort, as a new version."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.flows.orchestration.stages import Private, stage
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.adoption import Adoptee, record_adoption, registered
from thyroflow.flows.steps.cross_validation import with_rejected
from thyroflow.flows.steps.evidence import Challenger, ValidationSet, trained_before
from thyroflow.flows.steps.gating import gate, load_challenger
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.other_cohort import read_validation_set
from thyroflow.flows.steps.predictions import judged_predictions
from thyroflow.flows.steps.promotion import promote_version, settle
from thyroflow.flows.steps.provenance import package_versions
from thyroflow.registry.identity import Identity, link
from thyroflow.registry.linkage import recorded_sketches
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.versions import TrainedBy
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor, SerialExecutor
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.methods.recalibration import RecalibrationFindings
from thyroflow.tasks.report.learners.recalibration import recalibration_section
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.scoring.feature_table import columns_read
from thyroflow.tasks.scoring.fitting import Fitted
from thyroflow.tasks.scoring.recalibrating import recalibrated
from thyroflow.tasks.scoring.scorer import Scored, Scorer
from thyroflow.tasks.tables.table import Source

_OF_TRAINING = ("cohort.digest", "training.digest")


@flow(name="recalibrate", flow_run_name="recalibrate {study}", validate_parameters=False)
def recalibrate(
    study: str, version: int, table: Private[Source], separate_ids: bool, promote: bool
) -> ValidationResult:
    """Fit a version's risks to another cohort, and judge that by cross-validation."""
    with open_run(study) as run:
        earlier = load_challenger(run, version)
        cohort = _unseen(run, earlier, table.value, separate_ids)
        fitted, cases, cohort = _fit(run, earlier.scorer, cohort)
        adoptee = _adoptee(run, earlier, fitted, cases)
        with registered(run, adoptee) as (challenger, digest):
            challenger = replace(challenger, meaning=earlier.meaning)
            result, verdict, evidence = gate(run, challenger, cohort)
            risks = judged_predictions(cases, evidence, verdict.cohort)
            record_adoption(run, adoptee, challenger, digest, verdict, risks)
        result = settle(run, result)
        if promote:
            result = result.after_promotion(promote_version(run, result.version, run.actor))
        publish(run)
        return result


def _unseen(run: RunContext, earlier: Challenger, table: Source, separate: bool) -> ValidationSet:
    """A model's risks for its own patients are too good to calibrate on."""
    cohort = read_validation_set(run, earlier.scorer, table, separate)
    seen = trained_before(run, cohort, [earlier.number])
    cases = [case for case, known in zip(cohort.cases, seen, strict=True) if not known]
    if 2 * len(cases) < len(seen):
        apart = trained_before(run, replace(cohort, separate_ids=True), [earlier.number])
        cure = "Give other patients, or an earlier version with --version."
        if 2 * sum(apart) < sum(seen):
            cure += " If this site numbers its patients on its own, add --separate-ids."
        raise InputError(
            f"{cohort.source}: version {earlier.number} has already learnt from {sum(seen):,} of "
            f"these {len(seen):,} cases. {cure}"
        )
    counts = cohort.counts | {f"that version {earlier.number} was trained on": sum(seen)}
    # Under the whole table's digest, it answers the earlier version's failure there.
    return replace(cohort, cases=cases, counts=counts, known_as=cohort.digest)


@stage("fit")
def _fit(
    run: RunContext, earlier: Scorer, cohort: ValidationSet
) -> tuple[Fitted, list[Case], ValidationSet]:
    """Recalibrate on all the usable cases, and again without each fold of them."""
    cases, others = list[Case](), list[Case]()
    for case in reject_mostly_empty(cohort.cases, earlier.coverage.covariates):
        in_doubt = case.features.outline and case.features.outline.doubt
        (others if case.problem or case.ineligible or in_doubt else cases).append(case)
    if not cases:
        why = others[0].problem or others[0].ineligible or "whose outline is in doubt."
        raise InputError(f"No case can be used, the first being {others[0].place}, {why}")
    with run.read() as tx:
        patients = np.array(link(list(map(Identity.of, cases)), recorded_sketches(tx)))
    # Not from `score`, which would have pooled the views of the nodules that it serves.
    risk = run.workers.predict(earlier.model, earlier.dataset(cases)).risk
    rejected = sum(bool(case.problem) for case in others) / len(cohort.cases)
    executor: Executor = SerialExecutor()
    if earlier.model.heavy:
        unused = CachedCheckpoints(run.home.cache, f"{run.name}-recalibration")
        executor = DaskExecutor(run.workers.cluster(), unused, lambda *_: None)

    def fit(rows: Ints) -> Fitted:
        some = [cases[row] for row in rows], patients[rows].tolist(), risk[rows]
        return recalibrated(run.study, earlier, cohort.schema, *some, rejected, executor)

    fitted = fit(np.arange(len(cases)))
    by_fold: dict[int, Scorer] = {}

    def without(fold: int, rows: Ints) -> Scorer:
        if fold not in by_fold:
            by_fold[fold] = fit(rows).scorer
        return by_fold[fold]

    def score(judged: Sequence[Case]) -> Scored:
        return with_rejected(run, without, judged[: len(cases)], fitted, judged[len(cases) :])

    judged = [*cases, *others]
    records = list(map(CaseRecord.of, judged))
    cohort = replace(cohort, cases=judged, records=records)
    return fitted, cases, replace(cohort, cross_validated=score(judged), rescore=score)


def _adoptee(
    run: RunContext, earlier: Challenger, fitted: Fitted, cases: Sequence[Case]
) -> Adoptee:
    assert isinstance(fitted.fit.findings, RecalibrationFindings)
    rules = {
        f"thresholds.{key}": json.dumps(value, ensure_ascii=False)
        for key, value in run.study.thresholds.model_dump().items()
    }
    columns = columns_read(earlier.scorer.schema, earlier.scorer.extractor)
    content = sorted((*case.inputs(columns).values(), case.outcome) for case in cases)
    inherited = {k: v for k, v in earlier.mlflow_run.settings().items() if k not in _OF_TRAINING}
    return Adoptee(
        scorer=fitted.scorer,
        cause=TrainedBy.RECALIBRATE,
        learner=earlier.learner,
        fingerprint=fingerprint(run.version(earlier.number).fingerprint, rules, content),
        settings=inherited | rules | package_versions() | {"recalibration.of": str(earlier.number)},
        sections=[recalibration_section(fitted.fit.findings, earlier.number)],
        training_cases=len(cases),
        trained={*earlier.trained, *(key for case in cases for key in Identity.of(case).keys)},
    )
