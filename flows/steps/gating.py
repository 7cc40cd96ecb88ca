"""From a version and a cohort to a verdict and its report."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.results.versions import CaseCounts, ValidationResult
from thyroflow.flows.steps.automatic_outlines import gate_automatic, outlines_by_itself
from thyroflow.flows.steps.evidence import Challenger, ValidationSet, collect_evidence
from thyroflow.infra.storage.atomic import draft_folder, reporting_full_disk
from thyroflow.registry.meanings import Meaning
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.standing import failed_cohorts
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import VerdictRecord, evaluation_count, find_version, trained_on
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import loosened
from thyroflow.tasks.report.model_sections import validation_sections
from thyroflow.tasks.report.sections import Section, Topic
from thyroflow.tasks.report.validation import Validation, name_cohort, write_report
from thyroflow.tasks.report.validation_run import HOLDOUT


class Gated(NamedTuple):
    result: ValidationResult
    verdict: VerdictRecord
    evidence: Evidence


@stage("load")
def load_challenger(run: RunContext, number: int) -> Challenger:
    """Load a stored version from MLflow."""
    with run.read() as tx:
        version, trained = find_version(tx, number), trained_on(tx, number)
        meaning = Meaning.of_version(tx, number)
    scorer, mlflow_run = run.load_scorer(number), MlflowRun(run.mlflow, version.mlflow_run)
    return Challenger(
        number=number,
        scorer=scorer,
        learner=version.learner,
        mlflow_run=mlflow_run,
        trained=trained,
        training_cases=version.training_cases,
        sections=mlflow_run.sections(),
        replay=lambda *_: scorer.sample_error,
        meaning=meaning,
    )


@stage("gate")
def gate(run: RunContext, challenger: Challenger, cohort: ValidationSet) -> Gated:
    """Judge a version and write its report. The caller adds the verdict to the ledger."""
    number, limits, manifest = challenger.number, run.study.gate, challenger.scorer.manifest
    with run.read() as tx:
        history = PromotionHistory.of(tx)
        evaluations = evaluation_count(tx, number, cohort.digest, holdout=cohort.source is None)
        own = challenger.meaning or Meaning(manifest.table_schema, cohort.records)
        others = [] if cohort.source else failed_cohorts(tx, own)
    champion = None if history.champion == number else history.champion
    collected = collect_evidence(run, challenger, champion, cohort)
    evidence = collected.evidence
    result, judged = judge(evidence, limits), len(evidence.cases)
    log(f"Version {number}: {result.verdict} on {judged:,} cases, AUC {result.auc:.3f}.")

    outlines: list[Topic] = []
    if outlines_by_itself(challenger.scorer):
        automatic, topic = gate_automatic(run, challenger, cohort, collected)
        result, outlines = result.model_copy(update={"automatic": automatic}), [topic]

    remarks = [
        result.automatic.summary if result.automatic else None,
        result.abstentions.detail if result.abstentions else None,
        history.overridden(number),
        f"It is also gated on the cohorts that a version failed: {len(others)}, reported apart."
        if others
        else None,
    ]
    notes = [*cohort.notes, *collected.notes, *filter(None, remarks)]
    counts = {
        **cohort.counts,
        "left out as trained on": evidence.left_out,
        "further views of a nodule": collected.further_views,
        "judged": judged,
    }
    rejected = counts.setdefault("rejected", evidence.rejected)
    name = "holdout" if cohort.source is None else f"cohort-{cohort.digest[:8]}"
    provenance = _provenance(challenger.mlflow_run)
    validation = Validation(
        study=run.name,
        version=number,
        method=manifest.method,
        learner=challenger.learner,
        cohort=HOLDOUT if cohort.source is None else name.replace("-", " "),
        synthetic=run.synthetic,
        judgement=result,
        limits=limits,
        evidence=evidence,
        thresholds=manifest.thresholds,
        counts={label: n for label, n in counts.items() if n or label in ("rejected", "judged")},
        looks=evaluations,
        notes=notes,
        training=challenger.training,
        out_of_fold=challenger.out_of_fold,
        parameters=manifest.parameters,
        sections=[
            *(topic.section for topic in outlines),
            *challenger.sections,
            *_model_sections(challenger, evidence),
        ],
        provenance=provenance,
        report=run.study.report,
        imported="import.of" in provenance,
    )
    more = {key: value for topic in outlines for key, value in topic.metrics.items()}
    report = _write(run, challenger, validation, name, cohort.source, more)
    shown = ValidationResult(
        study=run.name,
        version=number,
        verdict=result.verdict,
        promoted=False,
        cases=CaseCounts(
            training=challenger.training_cases,
            validation=judged,
            rejected=rejected,
            abstained=int((~evidence.served).sum()),
            left_out=evidence.left_out,
        ),
        counts=counts,
        auc=result.auc,
        checks=result.checks,
        abstentions=result.abstentions,
        automatic=result.automatic,
        loosened=loosened(limits.model_dump()),
        separate_ids=cohort.separate_ids,
        notes=tuple(notes),
        rejections=tuple(collected.rejections),
        report=report,
    )
    verdict = VerdictRecord(
        version=number,
        cohort=cohort.digest,
        source=cohort.source,
        separate_ids=cohort.separate_ids,
        cases=list(cohort.records),
        champion=history.champion,
        extractor_revision=challenger.scorer.extractor.revision,
        result=result,
        limits=limits.model_dump(),
        report=report.relative_to(run.home.reports).as_posix(),
        user=run.actor.name,
    )
    return Gated(shown, verdict, evidence)


def _model_sections(challenger: Challenger, evidence: Evidence) -> Sequence[Section]:
    served = evidence.cases.take(evidence.served.nonzero()[0])
    both_outcomes = len(set(served.outcome)) == 2
    return validation_sections(challenger.scorer.model, served) if both_outcomes else ()


def _provenance(run: MlflowRun) -> dict[str, str]:
    """Without what is not set, and without the gate's limits, which the report gives itself."""
    return {
        name: value
        for name, value in run.settings().items()
        if value not in ("null", "[]", "{}", "0 values") and not name.startswith("gate.")
    } | {"MLflow run": run.id}


def _write(
    run: RunContext,
    challenger: Challenger,
    validation: Validation,
    name: str,
    table: str | None,
    more_metrics: Mapping[str, float],
) -> Path:
    """Write the report atomically, and copy it and its numbers to MLflow."""
    parent = run.home.reports / run.name / f"version-{challenger.number}"
    folder = parent / name
    if folder.exists():
        folder = parent / f"{name}-{uuid.uuid4().hex[:6]}"
    with reporting_full_disk(), draft_folder(parent.parent) as draft:
        (draft / "report").mkdir()
        metrics = {**write_report(draft / "report", validation), **more_metrics}
        challenger.mlflow_run.log_folder(draft / "report", f"reports/{folder.name}")
        # MLflow gets no name of a file, which may be a patient's.
        if table:
            name_cohort(draft / "report", validation, PurePath(table).name)
        parent.mkdir(exist_ok=True)
        (draft / "report").rename(folder)
    prefix = "" if challenger.training else f"{folder.name}."
    challenger.mlflow_run.log_metrics({prefix + key: value for key, value in metrics.items()})
    return folder / "report.html"
