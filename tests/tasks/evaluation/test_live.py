import json

import numpy as np
import pytest
from pytest import approx

from tests.tasks.evaluation.cohorts import draw
from thyroflow.tasks.evaluation.auc import auc_interval
from thyroflow.tasks.evaluation.estimate import UNKNOWN, Estimate
from thyroflow.tasks.evaluation.live import Live, has_fallen, live_performance
from thyroflow.tasks.evaluation.options import Limits


def live(outcome, risk, patients):
    return live_performance(outcome, risk, risk >= 0.5, patients)


def test_live_figures_are_the_true_ones():
    found = live(*draw(np.random.default_rng(0), 5000))
    values = (found.auc, found.sensitivity, found.specificity, found.calibration.intercept)
    assert [each.value for each in values] == approx([0.8, 0.724, 0.724, 0], abs=0.04)


def test_no_cases_give_valid_json_and_no_alarm():
    found = live(np.zeros(0, bool), np.zeros(0), np.zeros(0, int))
    assert json.loads(found.model_dump_json())["auc"]["value"] is None
    assert np.isnan(Live.model_validate_json(found.model_dump_json()).calibration.brier)
    assert has_fallen(found, Estimate(0.9, 0.8, 0.95), Limits()) is None


def alarms(live_auc, years):
    """The share of years with an alarm, at two outcomes a night and a look every night."""
    rng, blank = np.random.default_rng(1), live(*draw(np.random.default_rng(0), 100))
    raised = 0
    for _ in range(years):
        validated, year = auc_interval(*draw(rng, 110, 0.85)), draw(rng, 730, live_auc)
        looks = (auc_interval(*(x[:n] for x in year)) for n in range(40, 731, 2))
        each = (blank.model_copy(update={"auc": auc}) for auc in looks)
        raised += any(has_fallen(found, validated, Limits()) for found in each)
    return raised / years


@pytest.mark.slow
def test_nightly_looks_rarely_alarm_falsely_and_catch_a_fall():
    assert alarms(0.85, 100) <= 0.05
    assert alarms(0.65, 50) >= 0.9


def test_a_useless_model_alarms_whatever_its_validation():
    rng = np.random.default_rng(2)
    outcome, _, patients = draw(rng, 1000)
    found = live(outcome, rng.random(1000), patients)
    assert "under the gate's limit" in has_fallen(found, UNKNOWN, Limits())
    assert "down from 1.00" in has_fallen(found, Estimate(1, 0.9, 1), Limits())
