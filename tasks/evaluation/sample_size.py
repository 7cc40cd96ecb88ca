"""Whether a cohort is large enough: to fit a model, and to pass the gate."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.evaluation.auc import planned_variance
from thyroflow.tasks.evaluation.estimate import Estimate, Z, logit
from thyroflow.tasks.evaluation.options import Limits


@dataclass(frozen=True)
class Riley:
    """The patients that each of Riley's criteria asks for (Statistics in Medicine 2019)."""

    shrinkage: int
    """For overfitting to call for at most 10% shrinkage."""
    optimism: int
    """For Nagelkerke's R² to be at most 0.05 too high."""
    prevalence: int
    """For the overall risk to be known within ±0.05."""

    @property
    def needed(self) -> int:
        return max(self.shrinkage, self.optimism, self.prevalence)


def riley(parameters: int, prevalence: float, r_squared: float) -> Riley:
    """`r_squared` is Cox and Snell's, as the model is expected to reach it on new patients."""

    def for_shrinkage(factor: float) -> int:
        return math.ceil(parameters / ((factor - 1) * math.log(1 - r_squared / factor)))

    return Riley(
        shrinkage=for_shrinkage(0.9),
        optimism=for_shrinkage(r_squared / (r_squared + 0.05 * _max_r_squared(prevalence))),
        prevalence=math.ceil((Z / 0.05) ** 2 * prevalence * (1 - prevalence)),
    )


def expected_r_squared(outcome: Bools, out_of_fold_risk: Floats) -> float:
    """Cox and Snell's R² out of fold, or for a model that shows none, 15% of its maximum."""
    most = _max_r_squared(float(outcome.mean()))
    likelihoods = np.where(outcome, out_of_fold_risk, 1 - out_of_fold_risk).clip(1e-9)
    found = 1 - (1 - most) / math.exp(2 * np.log(likelihoods).mean())
    return min(found, 0.9 * most) if found > 0.01 * most else 0.15 * most


def auc_that_passes(positives: int, negatives: int, limits: Limits) -> float | None:
    """The true AUC that passes four times in five on so many patients, if any does."""
    if min(positives, negatives) < limits.min_patients:
        return None
    power = Z + NormalDist().inv_cdf(0.8)
    for percent in range(math.floor(limits.min_auc * 100) + 1, 100):
        value = percent / 100
        error = math.sqrt(planned_variance(value, positives, negatives)) / (value * (1 - value))
        if logit(value) - power * error >= logit(limits.min_auc):
            return value
    return None


def outlook(
    positives: int, negatives: int, share: float, limits: Limits, *, cross_validated: bool = False
) -> str:
    """Whether the gate can be passed on so many patients, who are `share` of the cohort."""
    how = "judged by cross-validation" if cross_validated else "held out and can be judged"
    held = f"{positives} positive and {negatives} negative patients are {how}"
    if min(positives, negatives) < limits.min_patients:
        needed = math.ceil(limits.min_patients / share) if share else limits.min_patients
        return (
            f"The cohort is too small to pass the gate. {held}, and the gate needs "
            f"{limits.min_patients} of each: at this share, {needed} of each in the cohort."
        )
    if value := auc_that_passes(positives, negatives, limits):
        return (
            f"The cohort is large enough to pass the gate. {held}, on whom a model with a "
            f"true AUC of {value:.2f} passes the discrimination check four times in five."
        )
    return (
        f"The cohort is unlikely to pass the gate. {held}: too few to show an AUC of at least "
        f"{limits.min_auc:.2f}, even for a very good model."
    )


def patients_to_show(auc: Estimate, patients: int, least: float) -> int | None:
    """How many such patients would lift the AUC's lower bound to `least`, if the AUC held."""
    if not 0 < auc.low < least < auc.value < 1:
        return None
    growth = (logit(auc.value) - logit(auc.low)) / (logit(auc.value) - logit(least))
    return math.ceil(patients * growth**2)


def _max_r_squared(prevalence: float) -> float:
    return 1 - math.exp(2 * sum(p * math.log(p) for p in (prevalence, 1 - prevalence)))
