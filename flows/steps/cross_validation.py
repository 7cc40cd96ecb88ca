"""Judging a small cohort by nested cross-validation, in place of a hold-out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from thyroflow.flows.context import RunContext, StudyContext
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.cohort import Split
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.learner import Risks
from thyroflow.tasks.scoring.cross_validation import cross_validate
from thyroflow.tasks.scoring.fitting import Fitted, fit_scorer
from thyroflow.tasks.scoring.scorer import Scored, Scorer


def awaits_holdout(context: StudyContext, split: Split) -> bool:
    """With `share = 0`, whether the later patients are still too few for the gate."""
    usable = [case for case in split.held_out if not case.problem]
    fewest = min(len({c.patient_id for c in usable if c.outcome is o}) for o in (True, False))
    needed = context.study.gate.min_patients
    # With none to spare, one abstention would leave the hold-out too small.
    return context.study.holdout.share == 0 and fewest < needed + needed // 10


@stage("cross-validate")
def cross_validate_training(
    run: RunContext, split: Split, fitted: Fitted, checkpoints: CachedCheckpoints
) -> tuple[list[Case], Scored]:
    """The cases to judge, which are the training side's with the rejected, and their rows."""
    cases, patients = split.training, fitted.training.patients

    def fit(fold: int, rows: Ints) -> Scorer:
        # A network must not resume from the checkpoint of one that saw this fold.
        own = replace(checkpoints, fingerprint=f"{checkpoints.fingerprint}/outer-{fold}")
        executor = DaskExecutor(run.workers.cluster(), own, lambda *_: None)
        some = [cases[row] for row in rows], patients[rows].tolist()
        return fit_scorer(run.study, run.extractor, run.cohort.schema, *some, 0, executor).scorer

    held_out = {(case.case_id, case.patient_id) for case in split.held_out}
    rejected = [case for case in split.rejected if (case.case_id, case.patient_id) not in held_out]
    return [*cases, *rejected], with_rejected(run, fit, cases, fitted, rejected)


def with_rejected(
    run: RunContext,
    fit: Callable[[int, Ints], Scorer],
    cases: Sequence[Case],
    fitted: Fitted,
    rejected: Sequence[Case],
) -> Scored:
    """The cross-validated rows of `cases`, then those of `rejected`, which the gate counts."""
    patients, seed = fitted.training.patients.tolist(), run.study.learner.seed
    found = cross_validate(fit, cases, patients, seed, run.workers.predict)

    def padded(risk: Floats) -> Floats:
        return np.append(risk, np.full(len(rejected), np.nan))

    compared = {name: padded(risk) for name, risk in found.risks.compared.items()}
    scores = [*found.scores, *fitted.scorer.score(rejected).scores]
    return Scored(scores, Risks(padded(found.risks.risk), compared))
