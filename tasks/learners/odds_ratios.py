"""Odds ratios from unpenalised fits, which describe the cohort and are not the model."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.regression import UNPENALISED, expit, fit_logistic, with_ones

_UNBOUNDED = 1e-3 / UNPENALISED
"""A variance this large comes from the ridge alone: the data set the coefficient no limit."""


@dataclass(frozen=True)
class LogOdds:
    """By term, on the scale of the matrix. Where a term is marked, its numbers are NaN."""

    value: Floats
    error: Floats
    separated: Bools
    collinear: Bools


def log_odds_ratios(x: Floats, outcome: Bools, patients: Ints) -> LogOdds:
    """All terms together. Where patients have several cases, errors are clustered sandwiches."""
    beta, full = fit_logistic(x, outcome, UNPENALISED), with_ones(x)
    risk, ridge = expit(full @ beta), UNPENALISED * np.eye(len(beta))
    covariance = np.linalg.inv((full.T * (risk * (1 - risk))) @ full + ridge)
    unbounded = covariance.diagonal() > _UNBOUNDED
    collinear = np.linalg.inv(full.T @ full + ridge).diagonal() > _UNBOUNDED
    numbers, owner = np.unique(patients, return_inverse=True)
    variance = covariance.diagonal()
    if len(numbers) < len(patients):
        pulls = np.zeros((len(numbers), len(beta)))
        np.add.at(pulls, owner, full * (outcome - risk)[:, None])
        variance = ((pulls @ covariance) ** 2).sum(axis=0)
    value, error = (np.where(unbounded, np.nan, each)[1:] for each in (beta, np.sqrt(variance)))
    return LogOdds(value, error, (unbounded & ~collinear)[1:], collinear[1:])
