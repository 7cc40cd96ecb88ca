"""The mean of the folds' penalised logistic fits: `logistic`, and everyone's covariates alone."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.regression import fit_rising
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.folds import cross_validate, join_folds
from thyroflow.tasks.learners.preparation import prepare
from thyroflow.tasks.learners.table_model import TableModel

COVARIATES_ALONE = "covariates alone"


@dataclass(frozen=True)
class MeanFit:
    model: TableModel
    risks: Floats
    """(repeats, cases), out of fold."""
    coefficients: Floats
    """(fits, the model's terms), per standard deviation; 0 where a fold dropped the term."""


def mean_of_fits(design: Design, folds: Ints, executor: Executor) -> MeanFit:
    fits = cross_validate(_fit_fold, design, folds, executor)
    scores = join_folds(folds, [scores for scores, _ in fits])
    whole = prepare(design)
    # Averaged per standard deviation: in the column's units, one fold without a column's
    # outlier would swamp the mean.
    betas = np.array([beta for _, beta in fits])[:, [0, *(whole.positions + 1)]]
    # The model is a mean of fits, so it is judged by the mean of each case's scores.
    calibration = PlattScaling.fit_if_needed(scores.mean(axis=0), design.outcome)
    model = TableModel(whole.preparation, Linear.of(betas.mean(axis=0)), calibration)
    return MeanFit(model, calibration.apply(scores), betas[:, 1:])


def covariates_alone(
    training: Labelled, folds: Ints, executor: Executor
) -> tuple[dict[str, TableModel], dict[str, Floats]]:
    """For `TableModel.compared` and `OutOfFold.compared`, with one risk per case.

    Both are empty unless the study has covariates and features.
    """
    data = training.data
    if not data.covariates or not (data.features or data.arrays):
        return {}, {}
    fit = mean_of_fits(Design.of(training, data.covariates), folds, executor)
    return {COVARIATES_ALONE: fit.model}, {COVARIATES_ALONE: fit.risks.mean(axis=0)}


def _fit_fold(training: Design, held_out: Design) -> tuple[Floats, Floats]:
    prepared = prepare(training)
    fitted = fit_rising(prepared.x, training.outcome, prepared.preparation.graded)
    beta = np.zeros(len(training.terms) + 1)
    beta[0], beta[prepared.positions + 1] = fitted[0], fitted[1:]
    return Linear.of(fitted).score(prepared.apply(held_out)), beta
