import math

import numpy as np
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import logit

from tests.tasks.evaluation.cohorts import draw
from thyroflow.tasks.evaluation.calibration import calibration
from thyroflow.tasks.evaluation.calls import judge_calls, net_benefit


def test_intervals_cover_the_truth_with_several_cases_per_patient():
    rng = np.random.default_rng(0)
    # At a threshold of 0.5 and an AUC of 0.8, sensitivity and specificity are both 0.724.
    truths = np.array([0, 1, 1, 0.724, 0.724, 0.224])
    covered = np.zeros(len(truths))
    for _ in range(500):
        outcome, risk, patients = draw(rng, 120, most_cases=5)
        fit, calls = (
            calibration(outcome, risk, patients),
            judge_calls(outcome, risk >= 0.5, patients),
        )
        benefit = net_benefit(outcome, risk, patients, 0.5)
        found = (fit.intercept, fit.slope, fit.observed_expected, calls.sensitivity, calls.ppv)
        covered += [e.low <= t <= e.high for e, t in zip((*found, benefit), truths, strict=True)]
    assert covered / 500 == approx(0.95, abs=0.03)


def test_separating_risks_bound_the_slope_by_the_profile_likelihood():
    outcome = np.arange(60) < 25
    risk = np.where(outcome, np.linspace(0.8, 0.99, 60), np.linspace(0.01, 0.1, 60))
    slope = calibration(outcome, risk, np.arange(60)).slope
    assert slope.value == slope.high == math.inf
    at_bound = sm.GLM(outcome, np.ones(60), sm.families.Binomial(), offset=slope.low * logit(risk))
    assert at_bound.fit().deviance == approx(3.8415, abs=1e-3)
    assert calibration(outcome, 1 - risk, np.arange(60)).slope.high == approx(-slope.low)


@given(
    st.lists(
        st.tuples(st.booleans(), st.sampled_from([0, 0.5, 1]) | st.floats(0, 1), st.integers(0, 8)),
        min_size=6,
        max_size=30,
    )
)
def test_any_risks_give_ordered_intervals_or_none(cases):
    outcome, risk, patients = (np.array(column) for column in zip(*cases, strict=True))
    found = calibration(outcome, risk.astype(float), patients)
    for estimate in (found.intercept, found.slope, found.observed_expected):
        assert math.isnan(estimate.value) or estimate.low <= estimate.value <= estimate.high


def test_calls_are_counted():
    outcome, call = np.array([1, 1, 1, 0, 0, 0, 0], bool), np.array([1, 1, 0, 1, 1, 1, 0], bool)
    found = judge_calls(outcome, call, np.arange(7))
    assert (found.true_positives, found.false_positives) == (2, 3)
    assert (found.false_negatives, found.true_negatives) == (1, 1)
    shares = (found.sensitivity, found.specificity, found.ppv, found.npv, found.accuracy)
    assert [share.value for share in shares] == approx([2 / 3, 1 / 4, 2 / 5, 1 / 2, 3 / 7])
