"""The area under the ROC curve, with DeLong's variance for patients with several cases.

The variance is Obuchowski's (Biometrics 1997), which is DeLong's where each patient has one case.
Whatever cannot be computed (one outcome only, a NaN among the risks) is NaN.
"""

import math
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.estimate import UNKNOWN, Estimate, Number, Z, two_sided_p, wald


@dataclass(frozen=True)
class Difference(Estimate):
    p: Number
    """Two-sided, against no difference."""


def patients_by_outcome(outcome: Bools, patients: Ints) -> tuple[int, int]:
    """(positive, negative). A patient with cases of both outcomes counts for each."""
    return len(np.unique(patients[outcome])), len(np.unique(patients[~outcome]))


def auc(outcome: Bools, risk: Floats) -> float:
    if not _defined(outcome, risk):
        return math.nan
    return float(_share_below(risk[~outcome], risk[outcome]).mean())


def fold_aucs(outcome: Bools, risks: Floats, folds: Ints) -> Floats:
    """The AUC in each fold of `risks` and `folds`, both (repeats, cases), as one flat array.

    Cases without a risk are passed over, and a fold with one outcome gives NaN.
    """
    found = []
    for risk, fold in zip(risks, folds, strict=True):
        known = ~np.isnan(risk)
        for number in np.unique(fold):
            rows = known & (fold == number)
            found.append(auc(outcome[rows], risk[rows]))
    return np.array(found)


def auc_variance(outcome: Bools, risk: Floats, patients: Ints) -> float:
    if not _defined(outcome, risk):
        return math.nan
    return _variance(outcome, _placements(outcome, risk), patients)


def auc_interval(outcome: Bools, risk: Floats, patients: Ints) -> Estimate:
    """The interval is symmetric on the logit scale. It needs two patients of each outcome."""
    value, variance = auc(outcome, risk), auc_variance(outcome, risk, patients)
    if math.isnan(variance):
        return Estimate(value, math.nan, math.nan)
    if value in (0, 1):
        low = _perfect_low(*patients_by_outcome(outcome, patients))
        return Estimate(value, low, 1.0) if value else Estimate(value, 0.0, 1 - low)
    factor = math.exp(Z * math.sqrt(variance) / (value * (1 - value)))
    against = (1 - value) / value
    return Estimate(value, 1 / (1 + against * factor), 1 / (1 + against / factor))


def auc_difference(outcome: Bools, risk: Floats, other: Floats, patients: Ints) -> Difference:
    """The AUC of `risk` minus that of `other` on the same cases: DeLong's paired test."""
    if not (_defined(outcome, risk) and _defined(outcome, other)):
        return Difference(UNKNOWN.value, UNKNOWN.low, UNKNOWN.high, math.nan)
    gains = _placements(outcome, risk) - _placements(outcome, other)
    value = float(gains[outcome].mean())
    error = math.sqrt(_variance(outcome, gains, patients))
    interval = wald(value, error)
    p = float(value == 0) if error == 0 else two_sided_p(value / error)
    return Difference(value, interval.low, interval.high, p)


def planned_variance(value: float, positives: int, negatives: int) -> float:
    """From a true AUC and the patients alone: Hanley and McNeil's, in Newcombe's symmetric form."""
    others = (positives + negatives) / 2 - 1
    spread = 1 + others * ((1 - value) / (2 - value) + value / (1 + value))
    return value * (1 - value) * spread / (positives * negatives)


def _defined(outcome: Bools, risk: Floats) -> bool:
    return bool(outcome.any() and not outcome.all() and not np.isnan(risk).any())


def _share_below(among: Floats, values: Floats) -> Floats:
    """Ties count half."""
    among = np.sort(among)
    twice = among.searchsorted(values, "left") + among.searchsorted(values, "right")
    return np.asarray(twice / (2 * len(among)))


def _placements(outcome: Bools, risk: Floats) -> Floats:
    """For each case, the share of the other outcome's cases against which it is ranked rightly."""
    placements = np.empty(len(risk))
    placements[outcome] = _share_below(risk[~outcome], risk[outcome])
    placements[~outcome] = 1 - _share_below(risk[outcome], risk[~outcome])
    return placements


def _variance(outcome: Bools, placements: Floats, patients: Ints) -> float:
    positives, negatives = patients_by_outcome(outcome, patients)
    if min(positives, negatives) < 2:
        return math.nan
    numbers, patient = np.unique(patients, return_inverse=True)
    total = len(numbers)
    deviations = placements - placements[outcome].mean()
    positive, negative = (
        np.bincount(patient[rows], deviations[rows], total) / rows.sum()
        for rows in (outcome, ~outcome)
    )
    variance = (
        positives / (positives - 1) * (positive @ positive)
        + negatives / (negatives - 1) * (negative @ negative)
        + 2 * total / (total - 1) * (positive @ negative)
    )
    return max(float(variance), 0.0)


def _perfect_low(positives: int, negatives: int) -> float:
    """Newcombe's score bound (Statistics in Medicine 2006), since DeLong's variance is 0 at 1."""
    from scipy.optimize import brentq

    def excess(low: float) -> float:
        return (1 - low) ** 2 - Z**2 * planned_variance(low, positives, negatives)

    return float(brentq(excess, 0, 1 - 1e-12))
