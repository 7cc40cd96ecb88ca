import re

import numpy as np
import statsmodels.api as sm
from pytest import approx
from scipy.special import logit

from tests.tasks.evaluation.cohorts import draw
from thyroflow.tasks.evaluation.auc import auc_interval
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.sample_size import expected_r_squared, outlook, riley


def test_riley_gives_the_worked_example_of_pmsampsize():
    found = riley(parameters=24, prevalence=0.174, r_squared=0.288)
    assert (found.shrinkage, found.optimism, found.prevalence, found.needed) == (623, 662, 221, 662)


def test_r_squared_is_cox_and_snells():
    outcome, risk, _ = draw(np.random.default_rng(0), 300)
    fit = sm.Logit(outcome, sm.add_constant(logit(risk))).fit(disp=0)
    assert expected_r_squared(outcome, fit.predict()) == approx(1 - np.exp(-fit.llr / 300))
    for extreme in (outcome, ~outcome):
        assert riley(5, 0.5, expected_r_squared(outcome, extreme * 1.0)).needed > 0


def test_outlook_says_how_many_patients_are_missing():
    assert re.search("too small.*50 of each", outlook(12, 120, 0.4, Limits()))
    assert "too small" in outlook(0, 0, 0, Limits())
    assert "unlikely" in outlook(20, 20, 0.25, Limits(min_auc=0.97))


def test_the_auc_that_outlook_names_passes_four_times_in_five():
    named = float(re.search(r"AUC of (\S+)", outlook(40, 40, 0.25, Limits()))[1])
    rng = np.random.default_rng(0)
    passed = [auc_interval(*draw(rng, 80, named)).low >= 0.6 for _ in range(1000)]
    assert np.mean(passed) == approx(0.83, abs=0.06)
