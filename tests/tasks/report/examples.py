"""Synthetic inputs for the pages."""

from dataclasses import replace

import numpy as np

from tests.tasks.evaluation.cohorts import draw, labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.evaluation.thresholds import choose_thresholds
from thyroflow.tasks.learners.logistic import Logistic
from thyroflow.tasks.report.model_sections import (
    training_sections,
)
from thyroflow.tasks.report.validation import Validation

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$ {{7*7}} 결절"


def cohort(seed, patients, strata=None):
    """With `strata`, the predictors work in all of them but the last."""
    rng = np.random.default_rng(seed)
    outcome, _, owner = draw(rng, patients, most_cases=2)
    count = len(owner)
    names = None if strata is None else rng.choice(strata, count)
    signal = outcome * (1 if strata is None else names != strata[-1])
    return labelled(
        outcome,
        owner + seed * 7_770_000,
        names,
        age=rng.normal(50, 12, count) - 6 * signal,
        size_mm=np.where(rng.random(count) < 0.04, np.nan, rng.lognormal(2 + 0.6 * signal, 0.5)),
        calcified=(rng.random(count) < 0.2 + 0.35 * signal) * 1.0,
        margin=np.where(rng.random(count) < 0.3 + 0.2 * signal, "irregular", "smooth"),
    )


def validation_of(training, held, learner=None, rules=("youden", "sensitivity:0.95")):
    fit = (learner or Logistic(repeats=3)).fit(training, SerialExecutor())
    thresholds = choose_thresholds(ThresholdSpec(rules=rules), training, fit.out_of_fold, Limits())
    risks = fit.model.predict(held.data)
    strata = [None] * len(held) if held.data.strata is None else held.data.strata
    served = np.array([thresholds.of(name) is not None for name in strata], bool)
    served &= ~np.isnan(risks.risk)
    evidence = Evidence(held, risks.risk, served, risks.compared, 0, 0, 0.0, None)
    return Validation(
        study="nodules",
        version=2,
        method="clinical",
        learner="logistic",
        cohort="the hold-out",
        synthetic=True,
        judgement=judge(evidence, Limits()),
        limits=Limits(),
        evidence=evidence,
        thresholds=thresholds,
        counts={
            "in the table": len(training) + len(held),
            "trained on": len(training),
            "judged": len(held),
        },
        looks=2,
        notes=(),
        training=training,
        out_of_fold=fit.out_of_fold,
        parameters=len(training.data.table.columns),
        sections=training_sections(fit) if learner else (),
        provenance={"seed": "0"},
    )


def with_evidence(validation, **changes):
    evidence = replace(validation.evidence, **changes)
    return replace(validation, evidence=evidence, judgement=judge(evidence, Limits()))
