"""Agreement with pROC, rms, base R and dcurves. The scripts in reference/ made the numbers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit

from tests.tasks.evaluation.cohorts import labelled, out_of_fold
from tests.tasks.evaluation.xi2022 import read_cohort, read_table
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval, auc_variance
from thyroflow.tasks.evaluation.calibration import calibration
from thyroflow.tasks.evaluation.calls import judge_calls, net_benefit
from thyroflow.tasks.evaluation.comparators import compare
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.evaluation.thresholds import choose_thresholds
from thyroflow.tasks.report.baseline import baseline_tables

FOLDER = Path(__file__).with_name("reference")
R = json.loads((FOLDER / "r.json").read_text())
DCURVES = json.loads((FOLDER / "dcurves.json").read_text())
Z = 1.959963984540054


@pytest.fixture(scope="module")
def held(data):
    """Outcomes, each model's risks, one number per case and one per patient."""
    table = read_table(data).query("id % 2 == 0").assign(**{"(Intercept)": 1})
    risks = {
        name: expit(table[list(weights)].to_numpy() @ list(weights.values())).round(6)
        for name, weights in R["models"].items()
    }
    return table.mal.to_numpy(bool), risks, np.arange(len(table)), table.id.to_numpy()


@pytest.mark.parametrize("model", ["full", "small"])
def test_auc_and_its_interval_agree_with_proc(held, model):
    outcome, risks, cases, _ = held
    expected = R["auc"][model]
    found = auc_interval(outcome, risks[model], cases)
    assert found.value == approx(expected["value"], abs=1e-12)
    assert auc_variance(outcome, risks[model], cases) == approx(expected["variance"], rel=1e-9)
    half = Z * expected["variance"] ** 0.5 / (expected["value"] * (1 - expected["value"]))
    assert [found.low, found.high] == approx(expit(logit(found.value) + np.array([-half, half])))
    # pROC's interval is symmetric on the AUC's own scale.
    assert [found.low, found.high] == approx(expected["interval"], abs=0.003)


def test_paired_test_agrees_with_proc(held):
    outcome, risks, cases, _ = held
    found = auc_difference(outcome, risks["full"], risks["small"], cases)
    assert found.p == approx(R["paired"]["p"], rel=1e-9)
    assert [found.low, found.high] == approx(R["paired"]["interval"], rel=1e-9)


@pytest.mark.parametrize("rule", ["youden", "closest"])
def test_thresholds_agree_with_proc(held, rule):
    outcome, risks, _, _ = held
    spec = ThresholdSpec(rules=(rule,))
    chosen = choose_thresholds(spec, labelled(outcome), out_of_fold(risks["full"]), Limits())
    assert chosen.overall[0].model_dump(include=set(R[rule])) == approx(R[rule])


@pytest.mark.parametrize("name", ["slope", "intercept"])
def test_calibration_agrees_with_rms(held, name):
    outcome, risks, _, patients = held
    found = calibration(outcome, risks["full"], patients)
    estimate, expected = getattr(found, name), R[name]
    assert estimate.value == approx(expected["value"], abs=1e-7)
    error = max(expected["se"], expected["clustered_se"])
    assert estimate.high - estimate.low == approx(2 * Z * error, rel=1e-5)
    assert found.brier == approx(R["brier"])


def test_net_benefit_agrees_with_dcurves(held):
    outcome, risks, _, patients = held
    for name, risk in {"full": risks["full"], "all": np.ones(len(outcome))}.items():
        found = [net_benefit(outcome, risk, patients, t).value for t in DCURVES["thresholds"]]
        assert found == approx(DCURVES[name], abs=1e-12)


def test_sensitivity_has_wilsons_interval(held):
    outcome, risks, cases, _ = held
    found = judge_calls(outcome, risks["full"] >= 0.5, cases).sensitivity
    assert [found.low, found.high] == approx(R["sensitivity"])


def test_baseline_tests_agree_with_r(data):
    first = read_table(data).query("id % 2 == 0").drop_duplicates(["id", "mal"]).index
    cases = read_cohort(data).take(first.to_numpy())
    # R takes the cases to be independent.
    (table,) = baseline_tables(None, replace(cases, patients=np.arange(len(cases))))
    rows = {row[0].removesuffix(" = 1"): row[-2:] for row in table.rows}
    expected = R["baseline"]
    assert rows["FT3"] == (f"{expected['FT3']:.3f}", "Mann-Whitney")
    assert rows["gender"] == (f"{expected['gender']:.3f}", "chi-squared")
    assert rows["site"][0] == "<0.001" and expected["site"] < 0.001
    assert rows["echo_strength"][1] == "Fisher, simulated"
    assert float(rows["echo_strength"][0]) == approx(expected["echo_strength"], abs=0.015)


def test_a_comparison_with_tirads_agrees_with_proc(data):
    expected = json.loads((FOLDER / "comparator.json").read_text())
    t = pd.read_csv(data / "clinical-duke/nodules.csv")
    log_odds = -4 + 0.9 * t.EchogenicityPts + 0.5 * t.EchogenicFociPts + t.MarginPts / 3
    risk, outcome = 1 / (1 + np.exp(-log_odds.to_numpy())), t.Cancer.to_numpy(bool)
    found = compare(outcome, t.Patient.to_numpy(), risk, risk >= 0.5, t.TotalPoints.to_numpy(), 4)
    ours = {
        "auc": found.auc.value,
        "model.auc": found.model_auc.value,
        "p.independent": found.independent_p,
        "sensitivity": found.calls.sensitivity.value,
        "specificity": found.calls.specificity.value,
        "matched.specificity": found.matched_calls.specificity.value,
        "matched.missed": found.matched_calls.false_negatives,
        "matched.biopsies_avoided": found.avoided_share.value * len(t),
    }
    assert {"cases": len(t), **ours} == approx(expected)
