import math

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from tests.tasks.evaluation.cohorts import draw
from thyroflow.tasks.evaluation.auc import (
    auc,
    auc_difference,
    auc_interval,
    auc_variance,
    fold_aucs,
)


def test_ties_count_as_in_scikit_learn():
    outcome, risk, _ = draw(np.random.default_rng(0), 200)
    assert auc(outcome, risk.round(1)) == approx(roc_auc_score(outcome, risk.round(1)))


@pytest.mark.parametrize(("patients", "truth"), [(45, 0.8), (100, 0.8), (100, 0.92)])
def test_interval_covers_the_truth_with_several_cases_per_patient(patients, truth):
    rng = np.random.default_rng(1)
    clustered = naive = 0
    for _ in range(2000):
        outcome, risk, owner = draw(rng, patients, truth, most_cases=5)
        found = auc_interval(outcome, risk, owner)
        clustered += found.low <= truth <= found.high
        found = auc_interval(outcome, risk, np.arange(len(owner)))
        naive += found.low <= truth <= found.high
    assert 0.93 <= clustered / 2000 <= 0.97
    assert naive / 2000 < 0.92


def test_copies_of_a_case_add_no_certainty():
    cases = draw(np.random.default_rng(2), 60)
    assert auc_variance(*(np.tile(x, 3) for x in cases)) == approx(auc_variance(*cases))


def test_a_perfect_auc_has_an_interval_that_narrows_with_patients():
    lows = []
    for half in (2, 20, 200):
        outcome = np.arange(2 * half) < half
        found = auc_interval(outcome, outcome * 1.0, np.arange(2 * half))
        backwards = auc_interval(outcome, ~outcome * 1.0, np.arange(2 * half))
        assert (found.value, found.high) == (1, 1)
        assert (backwards.value, backwards.high) == (0, approx(1 - found.low))
        lows.append(found.low)
    assert lows[0] < 0.5 and 0.85 < lows[1] < 0.95 and 0.98 < lows[2] < 1


@pytest.mark.parametrize(
    ("outcome", "risk"), [([], []), ([1, 1], [0.2, 0.4]), ([0, 0, 1, 1], [0.1, 0.2, 0.8, np.nan])]
)
def test_what_cannot_be_computed_is_nan(outcome, risk):
    outcome, risk, patients = np.array(outcome, bool), np.array(risk), np.arange(len(risk))
    assert math.isnan(auc_interval(outcome, risk, patients).value)
    assert math.isnan(auc_difference(outcome, risk, risk, patients).low)


def test_one_patient_of_an_outcome_gives_no_interval():
    outcome, risk = np.array([1, 1, 0, 0], bool), np.array([0.9, 0.8, 0.1, 0.2])
    found = auc_interval(outcome, risk, np.array([0, 0, 1, 2]))
    assert found.value == 1 and math.isnan(found.low)


def test_the_same_risks_differ_by_nothing():
    outcome, risk, patients = draw(np.random.default_rng(3), 50)
    found = auc_difference(outcome, risk, risk, patients)
    assert (found.value, found.low, found.high, found.p) == (0, 0, 0, 1)


def test_each_fold_gets_its_own_auc():
    outcome = np.array([0, 1, 0, 1, 1, 0], bool)
    risks, folds = np.array([[0.1, 0.2, 0.9, 0.8, 0.5, np.nan]]), np.array([[0, 0, 1, 1, 2, 2]])
    assert fold_aucs(outcome, risks, folds) == approx([1, 0, np.nan], nan_ok=True)
