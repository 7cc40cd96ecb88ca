"""How good the calls are at one threshold, and what acting on them would gain."""

import math
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.clusters import mean_interval, share_interval
from thyroflow.tasks.evaluation.estimate import Estimate


@dataclass(frozen=True)
class Calls:
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    accuracy: Estimate


def judge_calls(outcome: Bools, call: Bools, patients: Ints) -> Calls:
    right = call == outcome

    def among(rows: Bools) -> Estimate:
        return share_interval(right[rows], patients[rows])

    return Calls(
        true_positives=int((call & outcome).sum()),
        false_positives=int((call & ~outcome).sum()),
        false_negatives=int((~call & outcome).sum()),
        true_negatives=int((~call & ~outcome).sum()),
        sensitivity=among(outcome),
        specificity=among(~outcome),
        ppv=among(call),
        npv=among(~call),
        accuracy=share_interval(right, patients),
    )


def net_benefit(outcome: Bools, risk: Floats, patients: Ints, threshold: float) -> Estimate:
    """TP/n − FP/n × t/(1 − t)"""
    gains = np.where(outcome, 1, -threshold / (1 - threshold)) * (risk >= threshold)
    return mean_interval(gains, patients)


def predictive_values(
    sensitivity: float, specificity: float, prevalence: float
) -> tuple[float, float]:
    """(PPV, NPV) by Bayes' rule. NaN where there would be no such call."""
    hits = sensitivity * prevalence, specificity * (1 - prevalence)
    errors = (1 - specificity) * (1 - prevalence), (1 - sensitivity) * prevalence
    ppv, npv = (h / (h + e) if h + e else math.nan for h, e in zip(hits, errors, strict=True))
    return ppv, npv
