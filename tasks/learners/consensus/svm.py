"""The SVM on the head of a ranking."""

from dataclasses import replace

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Estimator, Linear, fit_svm
from thyroflow.tasks.learners.preparation import Prepared, prepare

COUNTS = (5, 10, 20, 50, 100)
_FARTHEST = 4.0


def counts(terms: int) -> tuple[int, ...]:
    """How many features are tried: the fixed counts, and a quarter of all."""
    return (*COUNTS, max(terms // 4, COUNTS[0]))


def prepare_clipped(design: Design) -> Prepared:
    """With measured features held within four deviations of their mean.

    Texture features have long tails, and one far value would put a case beyond the kernel's reach.
    """
    prepared = prepare(design)
    own = prepared.preparation
    reach = np.where(design.is_feature[prepared.positions], _FARTHEST, np.inf)
    held = replace(
        own,
        low=np.maximum(own.low, own.centre - reach * own.scale),
        high=np.minimum(own.high, own.centre + reach * own.scale),
    )
    return Prepared(held, prepared.positions, prepared.x.clip(-reach, reach))


def fit_svm_on(
    design: Design, prepared: Prepared, terms: Ints, cost: float
) -> tuple[Prepared, Estimator]:
    """On these terms of the design; without any, on the covariates, or else on nothing."""
    kept = np.isin(prepared.positions, terms)
    if not kept.any():
        kept = ~design.is_feature[prepared.positions]
    prepared = prepared.keep(np.flatnonzero(kept))
    if not kept.any():
        return prepared, Linear(0.0, np.empty(0))
    return prepared, fit_svm(prepared.x, design.outcome, cost=cost)


def held_out_scores(training: Design, held_out: Design, choices: list[Ints], cost: float) -> Floats:
    """(choices, held-out cases), from an SVM on each choice of terms."""
    prepared = prepare_clipped(training)
    scores = {}
    for terms in {terms.tobytes(): terms for terms in choices}.values():
        own, estimator = fit_svm_on(training, prepared, terms, cost)
        scores[terms.tobytes()] = own.preparation.rising(estimator.score, own.apply(held_out))
    return np.array([scores[terms.tobytes()] for terms in choices])
