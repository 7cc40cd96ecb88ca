"""The ROC curve, and the point on it that a rule picks."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.rules import Rule


@dataclass(frozen=True)
class Roc:
    """One point for each way of calling the cases, from all positive to all negative."""

    thresholds: Floats
    """Midway between neighbouring risks, which leaves new cases the most room."""
    true_positives: Ints
    false_positives: Ints

    @property
    def sensitivity(self) -> Floats:
        return np.asarray(self.true_positives / self.true_positives[0])

    @property
    def specificity(self) -> Floats:
        negatives = self.false_positives[0]
        return np.asarray((negatives - self.false_positives) / negatives)


def roc(outcome: Bools, risk: Floats) -> Roc:
    distinct = np.unique(risk)
    midway = (distinct + np.append(distinct[1:], 1)) / 2
    thresholds = np.append(distinct[0], np.maximum(midway, np.nextafter(distinct, 2)))
    true, false = (
        rows.sum() - np.sort(risk[rows]).searchsorted(thresholds) for rows in (outcome, ~outcome)
    )
    return Roc(thresholds, true, false)


def best_threshold(rule: Rule, outcome: Bools, risk: Floats) -> float:
    """Of equally good thresholds the lowest, which misses the fewest positives."""
    curve = roc(outcome, risk)
    true, false = curve.true_positives, curve.false_positives
    positives, negatives = true[0], false[0]
    # Whole numbers wherever possible, so that ties are exact.
    match rule.kind:
        case "youden":
            merit = true * negatives - false * positives
        case "closest":
            merit = -np.hypot((positives - true) * negatives, false * positives)
        case "max-f1":
            merit = 2 * true / (true + false + positives)
        case "sensitivity":
            merit = np.where(curve.sensitivity >= rule.level, -false, -np.inf)
        case "specificity":
            # Here a tie in sensitivity goes to the better specificity.
            gain = true * (negatives + 1) - false
            merit = np.where(curve.specificity >= rule.level, gain, -np.inf)
        case _:
            return rule.level
    return float(curve.thresholds[merit.argmax()])
