"""Agreement with rms and glmnet on clinical-xi2022; `reference/expected.R` made their numbers."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.tasks.learners.cohorts import fitted, table_with, xi2022
from thyroflow.tasks.core.regression import fit_logistic
from thyroflow.tasks.learners.design import Design, Term, encode
from thyroflow.tasks.learners.lasso import largest_penalty, lasso_path
from thyroflow.tasks.learners.odds_ratios import log_odds_ratios
from thyroflow.tasks.learners.preparation import prepare
from thyroflow.tasks.report.model_sections import (
    training_sections,
)

R = json.loads((Path(__file__).parent / "reference" / "expected.json").read_text())
NAMES = R["adjusted"]["terms"]


@pytest.fixture(scope="module")
def cohort(data):
    return xi2022(data)


def matrix(cohort, names):
    return encode(cohort.data.table, [Term(*name.split("=")) for name in names], {})


@pytest.mark.parametrize("expected", [R["adjusted"], *R["single"].values()])
def test_odds_ratios_match_rms(cohort, expected):
    x = matrix(cohort, expected["terms"])
    for patients, key in ((np.arange(len(x)), "error"), (cohort.patients, "clustered_error")):
        found = log_odds_ratios(x, cohort.outcome, patients)
        assert found.value == pytest.approx(expected["log_odds"], rel=1e-5, abs=1e-7)
        assert found.error == pytest.approx(expected[key], rel=1e-4)


def test_the_report_prints_the_odds_ratios_of_rms(cohort):
    printed = table_with(
        training_sections(fitted("logistic", cohort, repeats=1)), "single odds ratio"
    )
    assert sorted(printed["term"]) == sorted(NAMES)
    for term, compared, single, _, adjusted, _ in printed.itertuples(index=False):
        unit = float(compared.removeprefix("per ")) if compared.startswith("per") else 1
        for cell, fit in ((single, R["single"][term.split("=")[0]]), (adjusted, R["adjusted"])):
            at = fit["terms"].index(term)
            logs = fit["log_odds"][at] + np.array([0, -1.96, 1.96]) * fit["clustered_error"][at]
            numbers = [float(word.strip("()")) for word in cell.split() if word != "to"]
            assert numbers == pytest.approx(np.exp(unit * logs), rel=0.006)


def test_the_lasso_path_matches_glmnet(cohort):
    x, penalties = matrix(cohort, NAMES), R["lasso"]["lambda"]
    # glmnet standardises every column, and reports coefficients in the original units.
    scale = x.std(axis=0)
    x = x / scale
    assert largest_penalty(x, cohort.outcome) == pytest.approx(penalties[0])
    path = [
        [f.intercept, *f.coefficients / scale] for f in lasso_path(x, cohort.outcome, penalties)
    ]
    np.testing.assert_allclose(path, R["lasso"]["coefficients"], atol=1e-4)


def test_a_penalised_fit_matches_glmnet(cohort):
    prepared = prepare(Design.of(cohort).against_commonest())
    order = [prepared.preparation.names.index(name) for name in NAMES]
    assert fit_logistic(prepared.x[:, order], cohort.outcome) == pytest.approx(R["ridge"], abs=1e-5)


def subsample(cohort, seed):
    chosen = np.random.default_rng(seed).choice(np.unique(cohort.patients), 171, replace=False)
    return cohort.take(np.flatnonzero(np.isin(cohort.patients, chosen)))


def largest_coefficient(name, cohort, subsamples, **options):
    models = (fitted(name, subsample(cohort, seed), **options).model for seed in range(subsamples))
    return max(np.abs(model.estimator.coefficients).max() for model in models)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "stepwise", "lasso-nomogram"])
def test_no_coefficient_blows_up_on_171_patients(cohort, name):
    assert largest_coefficient(name, cohort, 6, repeats=1) < 5


@pytest.mark.long
@pytest.mark.parametrize("name", ["logistic", "stepwise", "lasso-nomogram"])
def test_no_coefficient_blows_up_in_fifty_cohorts_of_171(cohort, name):
    largest = largest_coefficient(name, cohort, 50, repeats=25 if name == "logistic" else 1)
    print(f"\n{name}: {largest:.2f}")  # noqa: T201
    assert largest < 5


def test_the_mean_model_has_the_baseline_auc(cohort):
    fit = fitted("logistic", cohort, repeats=5)
    assert roc_auc_score(cohort.outcome, fit.out_of_fold.risk) == pytest.approx(0.84, abs=0.01)
