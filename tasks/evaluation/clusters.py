"""Means and shares whose intervals respect patients with several cases."""

import math

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.estimate import UNKNOWN, Estimate, Z, wald


def patient_sums(values: Floats, patients: Ints) -> Floats:
    return np.asarray(np.bincount(np.unique(patients, return_inverse=True)[1], values), float)


def cluster_size(patients: Ints) -> float:
    """How many cases are worth one, if a patient's cases are all alike."""
    sizes = np.unique(patients, return_counts=True)[1]
    return float(sizes @ sizes / sizes.sum()) if len(patients) else 1.0


def mean_interval(values: Floats, patients: Ints) -> Estimate:
    return wald(float(values.mean()), math.sqrt(_variance_of_mean(values, patients)))


def share_interval(hits: Bools, patients: Ints) -> Estimate:
    """Wilson's interval, on the number of independent cases that these are worth."""
    if not len(hits):
        return UNKNOWN
    share = float(hits.mean())
    if share in (0, 1):
        worth = len(hits) / cluster_size(patients)
    else:
        spread = share * (1 - share)
        worth = spread / max(_variance_of_mean(hits.astype(float), patients), spread / len(hits))
    centre = (share * worth + Z**2 / 2) / (worth + Z**2)
    half = Z * math.sqrt(worth * share * (1 - share) + Z**2 / 4) / (worth + Z**2)
    return Estimate(share, min(max(centre - half, 0), share), max(min(centre + half, 1), share))


def _variance_of_mean(values: Floats, patients: Ints) -> float:
    deviations = patient_sums(values - values.mean(), patients)
    return float(deviations @ deviations) / len(values) ** 2


def design_effect(values: Floats, in_group: Bools, patients: Ints) -> float:
    """How much patients with several cases inflate the variance of a difference of two means.

    It is exactly 1 where each patient has one case, and is never taken to be less.
    """
    terms = (in_group - in_group.mean()) * (values - values.mean())
    sums = patient_sums(terms, patients)
    return max(float(sums @ sums / (terms @ terms)), 1.0) if terms.any() else 1.0
