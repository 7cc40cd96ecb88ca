"""The learner `consensus-svm`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from pydantic import Field

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import EMBEDDING
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.consensus.joining import joined, split_embedding
from thyroflow.tasks.learners.consensus.model import ConsensusModel, families_of
from thyroflow.tasks.learners.consensus.selection import Tally, tally_bootstraps
from thyroflow.tasks.learners.consensus.svm import (
    counts,
    fit_svm_on,
    held_out_scores,
    prepare_clipped,
)
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Estimator
from thyroflow.tasks.learners.folds import join_folds, splits
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel

_BATCH = 5
"""Bootstraps that share one preparation. It is fixed, so that sums never depend on the workers."""


@dataclass(frozen=True)
class SelectionPlan:
    design: Design
    folds: Ints
    bootstraps: int
    cost: float
    seed: int

    def split(self, number: int) -> tuple[Design, Design]:
        """The cases to fit on and the cases held out, in the order of `splits`."""
        repeat, fold = divmod(number, int(self.folds.max()) + 1)
        training, held_out = list(splits(self.folds[repeat]))[fold]
        return self.design.take(training), self.design.take(held_out)


@dataclass(frozen=True)
class ConsensusFindings:
    plan: SelectionPlan
    tallies: Sequence[Tally]
    """One for each fold, from the patients outside it."""
    counts: tuple[int, ...]
    aucs: Floats
    """(counts, folds)"""
    best: int
    """Which of `counts` the final model has."""
    chosen: Ints
    """Its terms, best first."""


class ConsensusSvm(TableLearner):
    """An SVM on the features that survive selection most often in bootstraps.

    An encoder's embedding gets an SVM of its own, and the two are joined.
    """

    repeats: int = Field(1, ge=1, le=1000)
    """How often cross-validation is repeated, with new folds."""
    bootstraps: int = Field(20, ge=1, le=1000)
    """How many bootstraps choose the features in each fold."""
    cost: float = Field(1.0, gt=0, le=1e4)
    """The price of a case on the wrong side of the margin; higher fits more closely."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        features, embedding = split_embedding(design)
        plan = SelectionPlan(features, folds, self.bootstraps, self.cost, self.seed)
        fit = _fit(plan, executor)
        return joined(fit, embedding, folds, self.cost, executor) if embedding.terms else fit

    def described_columns(self, design: Design, model: TableModel) -> Sequence[str]:
        described = super().described_columns(design, model)
        return [name for name in described if not name.startswith(EMBEDDING)]


def _fit(plan: SelectionPlan, executor: Executor) -> TableFit:
    """Bootstraps, then the folds' SVMs, then the final one: three rounds on the workers."""
    design, folds = plan.design, plan.folds
    numbers = range(len(folds) * (int(folds.max()) + 1))
    batches = [(n, first) for n in numbers for first in range(0, plan.bootstraps, _BATCH)]
    found, each = executor.map(_tally, plan, batches), len(batches) // len(numbers)
    tallies = [reduce(add, found[n * each : (n + 1) * each]) for n in numbers]

    tried = counts(int(np.count_nonzero(~np.isnan(design.values).all(axis=0))))
    heads = [[tally.ranking()[:count] for count in tried] for tally in tallies]
    by_fold = executor.map(score_fold, plan, list(enumerate(heads)))
    scores = [join_folds(folds, [fold[at] for fold in by_fold]) for at in range(len(tried))]
    aucs = np.array([fold_aucs(design.outcome, each, folds) for each in scores])
    calibrations = [PlattScaling.fit(each, design.outcome) for each in scores]
    # A fold's own AUC has no say in the count by which it is judged.
    risks = [
        calibrations[at].apply(fold[at])
        for fold, at in zip(by_fold, _best_elsewhere(aucs, len(folds)), strict=True)
    ]

    best = int(np.nansum(aucs, axis=1).argmax())
    chosen = reduce(add, tallies).ranking()[: tried[best]]
    ((preparation, estimator),) = executor.map(_fit_final, plan, [chosen])
    family = dict(zip(design.terms, families_of(design).tolist(), strict=True))
    families = {term.column: family[term] for term in preparation.terms}
    model = ConsensusModel(preparation, estimator, calibrations[best], families=families)
    findings = ConsensusFindings(plan, tallies, tried, aucs, best, chosen)
    return TableFit(model, join_folds(folds, risks), findings)


def score_fold(plan: SelectionPlan, job: tuple[int, list[Ints]]) -> Floats:
    """(choices, held-out cases) for a fold's number and some choices of terms."""
    number, choices = job
    return held_out_scores(*plan.split(number), choices, plan.cost)


def _best_elsewhere(aucs: Floats, repeats: int) -> Ints:
    """For each fold, the count that does best on the other folds of its repeat."""
    by_repeat = np.nan_to_num(aucs).reshape(len(aucs), repeats, -1)
    others = by_repeat.sum(axis=2, keepdims=True) - by_repeat
    best: Ints = others.round(12).argmax(axis=0).ravel()
    return best


def _tally(plan: SelectionPlan, batch: tuple[int, int]) -> Tally:
    number, first = batch
    training, _ = plan.split(number)
    seeds = [[plan.seed, number, n, 1] for n in range(first, min(first + _BATCH, plan.bootstraps))]
    return tally_bootstraps(training, prepare_clipped(training), seeds)


def _fit_final(plan: SelectionPlan, terms: Ints) -> tuple[Preparation, Estimator]:
    prepared, estimator = fit_svm_on(plan.design, prepare_clipped(plan.design), terms, plan.cost)
    return prepared.preparation, estimator
