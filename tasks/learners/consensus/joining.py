"""Joining the SVM of the chosen features with one of an encoder's whole embedding.

No channel of an embedding means anything alone, so selection would only lose by choosing some.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import EMBEDDING
from thyroflow.tasks.core.regression import fit_logistic, logit
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.consensus.model import ConsensusModel
from thyroflow.tasks.learners.consensus.svm import prepare_clipped
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Svm, SvmSum, fit_svm
from thyroflow.tasks.learners.folds import cross_validate, join_folds
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_learner import TableFit
from thyroflow.tasks.learners.table_model import TableModel

FEATURES_ALONE, EMBEDDING_ALONE, BOTH = "features alone", "embedding alone", "both"


@dataclass(frozen=True)
class JoinedFindings:
    features: object
    """Those of the model of the features."""
    channels: int
    aucs: dict[str, Floats]
    """Of each fold, for each model alone and for both."""
    embedding_share: float


def split_embedding(design: Design) -> tuple[Design, Design]:
    """The other terms, and the embedding's."""
    named = np.array([term.column.startswith(EMBEDDING) for term in design.terms], dtype=bool)
    own = named & design.is_feature
    return design.keep(np.flatnonzero(~own)), design.keep(np.flatnonzero(own))


def joined(
    features: TableFit, embedding: Design, folds: Ints, cost: float, executor: Executor
) -> TableFit:
    outcome, first = embedding.outcome, features.model
    assert isinstance(first, ConsensusModel)
    margins = join_folds(
        folds, cross_validate(partial(_held_out, cost), embedding, folds, executor)
    )
    ((preparation, svm),) = executor.map(_fit_final, embedding, [cost])
    second = TableModel(preparation, svm, PlattScaling.fit(margins, outcome))
    log_odds = np.stack([logit(features.risks, 1e-12), second.calibration.log_odds(margins)], -1)

    # A fold's own outcomes have no say in the shares by which it is judged.
    scores = np.empty(folds.shape)
    for repeat, own in enumerate(folds):
        for held_out in (own == fold for fold in np.unique(own)):
            elsewhere = _shares(log_odds[repeat, ~held_out], outcome[~held_out])
            scores[repeat, held_out] = log_odds[repeat, held_out] @ elsewhere
    calibration = PlattScaling.fit(scores, outcome)
    shares = _shares(log_odds.reshape(-1, 2), np.tile(outcome, len(folds)))

    slopes, intercepts = np.transpose(
        [(each.calibration.slope, each.calibration.intercept) for each in (first, second)]
    )
    # Where no feature was ever chosen and there is no covariate, the first says nothing.
    nothing = Svm(np.empty((0, 0)), np.empty(0), 0.0, 1.0)
    chosen = first.estimator if isinstance(first.estimator, Svm) else nothing
    model = ConsensusModel(
        first.preparation.join(preparation),
        SvmSum.of(chosen, svm, shares * slopes),
        PlattScaling(
            calibration.intercept + calibration.slope * float(shares @ intercepts),
            calibration.slope,
        ),
        compared={
            FEATURES_ALONE: TableModel(first.preparation, first.estimator, first.calibration),
            EMBEDDING_ALONE: second,
        },
        families={**first.families, **dict.fromkeys(second.inputs, "embedding")},
    )
    alone = {FEATURES_ALONE: features.risks, EMBEDDING_ALONE: second.calibration.apply(margins)}
    risks = calibration.apply(scores)
    aucs = {name: fold_aucs(outcome, each, folds) for name, each in (alone | {BOTH: risks}).items()}
    findings = JoinedFindings(features.details, len(embedding.terms), aucs, float(shares[1]))
    return TableFit(model, risks, findings, {n: each.mean(axis=0) for n, each in alone.items()})


def _shares(log_odds: Floats, outcome: Bools) -> Floats:
    """Two that add up to 1. The penalty draws a small cohort's towards halves."""
    slopes = fit_logistic(log_odds, outcome.astype(float), ridge=1.0)[1:].clip(0) + 0.1
    shares: Floats = slopes / slopes.sum()
    return shares


def _held_out(cost: float, training: Design, held_out: Design) -> Floats:
    prepared = prepare_clipped(training)
    return fit_svm(prepared.x, training.outcome, cost=cost).score(prepared.apply(held_out))


def _fit_final(design: Design, cost: float) -> tuple[Preparation, Svm]:
    prepared = prepare_clipped(design)
    return prepared.preparation, fit_svm(prepared.x, design.outcome, cost=cost)
