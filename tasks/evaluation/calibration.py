"""Whether risks are as high as they say: intercept, slope, observed/expected and Brier score."""

import math
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.regression import expit, with_ones
from thyroflow.tasks.evaluation.auc import patients_by_outcome
from thyroflow.tasks.evaluation.clusters import cluster_size, patient_sums
from thyroflow.tasks.evaluation.estimate import UNKNOWN, Estimate, Number, Z, wald

_SMALLEST_RISK = 1e-9
"""Keeps the logits of 0 and 1 finite."""


@dataclass(frozen=True)
class Calibration:
    intercept: Estimate
    """With the slope fixed at 1. Above 0, the risks are too low."""
    slope: Estimate
    """Under 1, the risks are too extreme. Infinite where they separate the outcomes."""
    observed_expected: Estimate
    brier: Number
    brier_guess: Number
    """The Brier score of giving every case these cases' prevalence."""


def calibration(outcome: Bools, risk: Floats, patients: Ints) -> Calibration:
    if not len(outcome) or np.isnan(risk).any():
        return Calibration(UNKNOWN, UNKNOWN, UNKNOWN, math.nan, math.nan)
    brier, guess = float(np.mean((risk - outcome) ** 2)), float(outcome.var())
    if min(patients_by_outcome(outcome, patients)) < 2:
        return Calibration(UNKNOWN, UNKNOWN, UNKNOWN, brier, guess)
    risk = risk.clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK)
    logit = np.log(risk / (1 - risk))
    return Calibration(
        intercept=_last_coefficient(np.ones((len(risk), 1)), logit, outcome, patients),
        slope=_slope(outcome, logit, patients),
        observed_expected=_observed_expected(outcome, risk, patients),
        brier=brier,
        brier_guess=guess,
    )


def _observed_expected(outcome: Bools, risk: Floats, patients: Ints) -> Estimate:
    ratio = float(outcome.sum() / risk.sum())
    residuals = patient_sums(outcome - ratio * risk, patients)
    variance = max(residuals @ residuals, risk @ (1 - risk))
    factor = math.exp(min(Z * math.sqrt(variance) / outcome.sum(), 700))
    return Estimate(ratio, ratio / factor, ratio * factor)


def _slope(outcome: Bools, logit: Floats, patients: Ints) -> Estimate:
    if np.ptp(logit) < 1e-9:
        return UNKNOWN
    if logit[outcome].min() >= logit[~outcome].max():
        return Estimate(math.inf, _least_slope(outcome, logit, patients), math.inf)
    if logit[outcome].max() <= logit[~outcome].min():
        return Estimate(-math.inf, -math.inf, -_least_slope(outcome, -logit, patients))
    design = with_ones(logit - logit.mean())
    return _last_coefficient(design, np.zeros(len(logit)), outcome, patients)


def _least_slope(outcome: Bools, logit: Floats, patients: Ints) -> float:
    """The profile likelihood's lower bound, where no finite slope fits best."""
    from scipy.optimize import brentq

    tied = outcome[logit == logit[outcome].min()]
    counts = np.array([tied.sum(), (~tied).sum()])
    counts = counts[counts > 0]
    least = -float(counts @ np.log(counts / len(tied)))
    allowed = least + Z**2 / 2 * cluster_size(patients)
    centred = logit - logit[outcome].min()

    def excess(slope: float) -> float:
        ones, offset = np.ones((len(logit), 1)), slope * centred
        return _loss(offset + _fit(ones, offset, outcome)[0], outcome) - allowed

    low, high = -1.0, 1.0
    while excess(low) < 0:
        low *= 2
    while excess(high) > 0:
        high *= 2
    return float(brentq(excess, low, high))


def _last_coefficient(design: Floats, offset: Floats, outcome: Bools, patients: Ints) -> Estimate:
    """With the larger of the model's own variance and the one that is robust to clusters.

    The robust one alone shrinks to nothing when confident risks happen to make no mistake.
    """
    coefficients = _fit(design, offset, outcome)
    fitted = expit(offset + design @ coefficients)
    row = np.linalg.pinv(_information(design, fitted))[-1]
    influence = patient_sums((design @ row) * (outcome - fitted), patients)
    return wald(float(coefficients[-1]), math.sqrt(max(row[-1], influence @ influence)))


def _fit(design: Floats, offset: Floats, outcome: Bools) -> Floats:
    """Logistic regression by Newton's method, halving any step that does not help."""
    coefficients = np.zeros(design.shape[1])
    loss = _loss(offset, outcome)
    for _ in range(100):
        fitted = expit(offset + design @ coefficients)
        step = np.linalg.pinv(_information(design, fitted)) @ design.T @ (outcome - fitted)
        while (tried := _loss(offset + design @ (coefficients + step), outcome)) > loss + 1e-12:
            step /= 2
        coefficients += step
        if loss - tried < 1e-12:
            break
        loss = tried
    return coefficients


def _information(design: Floats, fitted: Floats) -> Floats:
    return (design.T * np.maximum(fitted * (1 - fitted), 1e-15)) @ design


def _loss(logit: Floats, outcome: Bools) -> float:
    return float(np.logaddexp(0, np.where(outcome, -logit, logit)).sum())
