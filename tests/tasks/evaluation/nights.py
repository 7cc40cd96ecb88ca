"""Synthetic nights of 20 cases with 1,409 features, watched for drift."""

import numpy as np
import pandas as pd

from tests.tasks.evaluation.cohorts import scanner
from thyroflow.tasks.evaluation.drift import find_drift
from thyroflow.tasks.evaluation.profile import Profile

FEATURES, CASES, WINDOW = 1409, 20, 14


def nights_of_drift(training, seed, nights, change_on=None):
    """Whether each night finds drift. From `change_on`, a tenth of the features rise by an SD."""
    rng = np.random.default_rng([training, seed])
    table = scanner(rng, FEATURES)
    rejected_share = rng.binomial(training, 0.03) / training
    profile = Profile.of(table(training), rng.beta(1, 2, training), rejected_share)
    steady = nights if change_on is None else change_on
    shift = np.arange(FEATURES) < FEATURES // 10
    cases = pd.concat([table(steady * CASES), table((nights - steady) * CASES, shift)])
    risk, rejected = rng.beta(1, 2, len(cases)), rng.binomial(CASES, 0.03, nights)
    found = []
    for night in range(1, nights + 1):
        first = max(night - WINDOW, 0)
        rows = np.arange(first * CASES, night * CASES)
        lost = rejected[first:night].sum()
        found.append(bool(find_drift(profile, cases.iloc[rows], risk[rows], rows, lost)))
    return found


def false_alerts(training, seed):
    return int((np.diff([0, *nights_of_drift(training, seed, 365)]) == 1).sum())
