"""Keeping the risks that a training gave its cohort, and reading them back as evidence."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.cohort import Split
from thyroflow.registry.predictions import Prediction, Side, cross_validated_on, predictions_of
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.versions import VerdictRecord
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.learner import Risks
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.nodules import nodule_key, nodules_of, pooled
from thyroflow.tasks.scoring.fitting import Fitted
from thyroflow.tasks.scoring.score import Score, Status
from thyroflow.tasks.scoring.scorer import Scored


def training_predictions(
    split: Split, fitted: Fitted, evidence: Evidence, cohort: str
) -> list[Prediction]:
    """A row for each usable case. `evidence` is what the gate saw on the cohort of that digest."""
    held_out = [case for case in split.held_out if not case.problem]
    if evidence.cross_validated:
        waiting = [_row(case, Side.HOLDOUT, math.nan, {}) for case in held_out]
        return [*judged_predictions(split.training, evidence, cohort), *waiting]
    risk, thresholds = fitted.fit.out_of_fold.risk, fitted.scorer.manifest.thresholds
    risk = pooled(risk, nodules_of(split.training), ~np.isnan(risk))
    trained = [
        _row(case, Side.TRAINING, own, thresholds.of(case.stratum) or {})
        for case, own in zip(split.training, risk, strict=True)
    ]
    return [*trained, *judged_predictions(held_out, evidence, cohort)]


def judged_predictions(cases: Sequence[Case], evidence: Evidence, cohort: str) -> list[Prediction]:
    """Every view has its nodule's risk, and a case that the gate left out has none."""
    judged = {
        nodule_key(cells): (risk, thresholds)
        for cells, risk, thresholds in zip(
            evidence.cells, evidence.risk, evidence.thresholds, strict=True
        )
    }
    side, digest = (Side.TRAINING, cohort) if evidence.cross_validated else (Side.HOLDOUT, None)
    return [
        _row(case, side, *judged.get(nodule_key(CaseRecord.of(case).cells), (math.nan, {})), digest)
        for case in cases
    ]


def recall_cross_validation(
    context: StudyContext, verdict: VerdictRecord, cases: Sequence[Case]
) -> Scored | None:
    """The rows behind a verdict, if cross-validation gave them. Its models were not kept."""
    with context.read() as tx:
        rows = cross_validated_on(tx, verdict.version, verdict.cohort)
    if not rows:
        return None
    kept = {(row.case_id, row.patient_id): row for row in rows}

    def score(case: Case) -> Score:
        ids = case.case_id, case.patient_id
        if not (row := kept.get(ids)):
            return Score(*ids, Status.REJECTED, case.problem or "It was rejected in training.")
        if not row.thresholds:
            return Score(*ids, Status.ABSTAINED, raw_risk=row.risk)
        return Score(*ids, Status.SCORED, "", row.risk, row.thresholds, raw_risk=row.risk)

    scores = list(map(score, cases))
    return Scored(scores, Risks(np.array([each.raw_risk for each in scores], dtype=float)))


def out_of_fold_risks(context: StudyContext, version: int, records: Sequence[CaseRecord]) -> Floats:
    """A version's risks for the cases that it was trained on; NaN for any other."""
    with context.read() as tx:
        rows = predictions_of(tx, version)
    known = {(r.case_id, r.patient_id): r.risk for r in rows if r.split is Side.TRAINING}
    return np.array(
        [known.get((r.cells["case_id"], r.cells["patient_id"])) for r in records], float
    )


def _row(
    case: Case, side: Side, risk: float, thresholds: Mapping[str, float], cohort: str | None = None
) -> Prediction:
    cells = {name: cell for name, cell in case.cells.items() if name not in case.files}
    return Prediction(
        case_id=case.case_id,
        patient_id=case.patient_id,
        split=side,
        outcome=bool(case.outcome),
        risk=None if math.isnan(risk) else float(risk),
        thresholds={} if math.isnan(risk) else dict(thresholds),
        cells={**cells, **case.values},
        cohort=cohort,
    )
