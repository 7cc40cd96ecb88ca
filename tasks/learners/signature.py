"""The Rad-score: screened features under a LASSO whose λ is chosen by cross-validation."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.regression import log_loss
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.folds import join_folds, patient_folds, splits
from thyroflow.tasks.learners.lasso import largest_penalty, lasso_path
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.screening import screened

INNER_FOLDS = 5
_STEPS = np.geomspace(1, 1e-3, 60)
_PATIENCE = 8
"""Steps past the best λ after which the path ends. The steps beyond are the costliest."""


@dataclass(frozen=True)
class Signature:
    screened: Prepared
    penalties: Floats
    deviances: Floats
    """(penalties, folds): the mean deviance of each fold's held-out cases."""
    path: Floats
    """(penalties, screened terms)"""
    best: int
    selected: Prepared
    """The terms that are not zero at the best λ."""
    formula: Linear
    """Over the selected terms."""
    cross_fitted: Floats
    """Each case's Rad-score from the fold that held it out."""


def fit_signature(design: Design, seed: int) -> Signature:
    """Every fold is prepared and screened on its own, or noise would look worth keeping."""
    outcome = design.outcome
    whole = screened(prepare(design), outcome)
    folds = patient_folds(outcome, design.patients, folds=INNER_FOLDS, seed=seed)
    fitting: list[tuple[Floats, Bools]] = []
    judging: list[tuple[Floats, Bools]] = []
    for training, held_out in splits(folds):
        prepared = screened(prepare(design.take(training)), outcome[training])
        fitting.append((prepared.x, outcome[training]))
        judging.append((prepared.apply(design.take(held_out)), outcome[held_out]))

    top = max(largest_penalty(*pair) for pair in [(whole.x, outcome), *fitting])
    # Cross-validation asks for ever less penalty where a term separates the outcomes. At 1/n the
    # penalty still weighs as much as one case against it.
    floor = 1 / len(outcome)
    penalties = max(top, floor) * _STEPS
    penalties = penalties[penalties >= floor]
    scores, losses, best = [], [], 0
    paths = [lasso_path(x, y, penalties) for x, y in fitting]
    for step, fits in enumerate(zip(*paths, strict=True)):
        held = [f.intercept + x @ f.coefficients for f, (x, _) in zip(fits, judging, strict=True)]
        scores.append(join_folds(folds, held)[0])
        losses.append([log_loss(s, y) for s, (_, y) in zip(held, judging, strict=True)])
        if sum(losses[step]) < sum(losses[best]):
            best = step
        if step == best + _PATIENCE:
            break

    penalties = penalties[: len(losses)]
    path = list(lasso_path(whole.x, outcome, penalties))
    kept = np.flatnonzero(path[best].coefficients)
    return Signature(
        whole,
        penalties,
        2 * np.array(losses) / np.bincount(folds[0]),
        np.array([fit.coefficients for fit in path]),
        best,
        whole.keep(kept),
        Linear(path[best].intercept, path[best].coefficients[kept]),
        scores[best],
    )
