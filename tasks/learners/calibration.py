"""From a model's scores to probabilities, learnt from out-of-fold scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.regression import expit, fit_logistic, logit

MIN_SLOPE = 0.01
"""On noise the best slope may be negative, and following it would turn a bad AUC into a good."""


@dataclass(frozen=True)
class PlattScaling:
    """Platt's scaling: risk = expit(intercept + slope × score). It keeps the order of cases."""

    intercept: float = 0.0
    slope: float = 1.0

    @classmethod
    def fit(cls, scores: Floats, outcome: Bools) -> Self:
        """`scores` is (cases,) or (repeats, cases), as log odds or an SVM's margins."""
        scores = _winsorised(scores)
        positive, negative = outcome.sum(), (~outcome).sum()
        # Platt's targets keep the slope finite where the scores separate the outcomes.
        target = np.where(outcome, (positive + 1) / (positive + 2), 1 / (negative + 2))
        centre = scores.mean()
        # The slight penalty flattens scores that hardly vary, and so say nothing of a slope.
        intercept, slope = fit_logistic(
            scores.reshape(-1, 1) - centre, np.tile(target, len(scores)), ridge=0.1 * len(scores)
        )
        if slope < MIN_SLOPE:
            intercept, slope = logit(outcome.mean()), MIN_SLOPE
        return cls(float(intercept - slope * centre), float(slope))

    @classmethod
    def fit_if_needed(cls, log_odds: Floats, outcome: Bools) -> Self:
        """No change, unless the slope lies more than a standard error outside 0.8 to 1.25.

        A logistic model is usually calibrated as it stands, and in a small cohort a slope
        that is merely noisy would make it worse.
        """
        fitted, log_odds = cls.fit(log_odds, outcome), _winsorised(log_odds)
        risk = fitted.apply(log_odds)
        weights = risk * (1 - risk)
        spread = log_odds - np.average(log_odds, weights=weights)
        information = (weights * spread**2).sum() / len(log_odds)
        outside = max(0.8 - fitted.slope, fitted.slope - 1.25, 0)
        return fitted if outside**2 * information > 1 else cls()

    def log_odds(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores

    def apply(self, scores: Floats) -> Floats:
        """NaN stays NaN."""
        with np.errstate(invalid="ignore"):
            return expit(self.log_odds(scores))


def _winsorised(scores: Floats) -> Floats:
    """(repeats, cases). One case with a wild laboratory value could otherwise halve the slope."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return np.atleast_2d(scores.clip(low, high))
