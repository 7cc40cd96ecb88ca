"""Nested cross-validation and recalibration, without servers."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from tests.flows.studies import clinical_study, patients
from tests.tasks.evaluation.cohorts import labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.learners.logistic import Logistic
from thyroflow.tasks.methods.recalibration import Recalibration
from thyroflow.tasks.scoring.cross_validation import cross_validate
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.study.holdout_spec import needs_cross_validation


def test_no_case_is_scored_by_a_model_that_saw_its_patient(tmp_path):
    study = load_study(clinical_study(tmp_path, patients(100, 0)).study)
    cohort, fitted = read_cohort(study), []
    cases = cohort.cases
    owners = np.unique([case.patient_id for case in cases], return_inverse=True)[1]

    def fit(_, rows):
        some = [cases[row] for row in rows], owners[rows], 0, SerialExecutor()
        fitted.append((set(owners[rows]), fit_scorer(study, study.extractor, cohort.schema, *some)))
        return fitted[-1][1].scorer

    found = cross_validate(fit, cases, owners, seed=0)
    assert len(set(owners)) < len(cases) and len(fitted) == 5
    for case, owner, score, risk in zip(cases, owners, found.scores, found.risks.risk, strict=True):
        (scorer,) = (each.scorer for seen, each in fitted if owner not in seen)
        alone = scorer.score([case])
        assert score == alone.scores[0] and risk == approx(alone.risks.risk[0], nan_ok=True)


@pytest.mark.parametrize(("rarer", "needed"), [(19, False), (20, True), (54, True), (55, False)])
def test_cross_validation_is_proposed_where_only_it_could_pass(rarer, needed):
    assert needs_cross_validation(rarer, 500, 20) is needed


def site(seed, intercept, slope, count=1500):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return labelled(rng.random(count) < expit(intercept + slope * x), x=x)


@pytest.fixture(scope="module")
def model():
    return Logistic(repeats=1).fit(site(0, 0, 1.5, 20_000), SerialExecutor()).model


def recalibrate(model, cases):
    risk = model.predict(cases.data).risk
    return Recalibration(model=model, risk=risk).fit(cases, SerialExecutor())


def test_a_lower_prevalence_moves_only_the_intercept(model):
    cases = site(1, -2, 1.5)
    fit = recalibrate(model, cases)
    risk = fit.model.predict(cases.data).risk
    assert fit.findings.change.slope == 1 and fit.findings.change.intercept == approx(-2, abs=0.2)
    assert risk.sum() == approx(cases.outcome.sum()) and risk == approx(fit.out_of_fold.risk)


def test_a_weaker_predictor_moves_the_slope_too(model):
    cases = site(1, -1, 0.6)
    old = logit(model.predict(cases.data).risk)
    expected = LogisticRegression(C=1e9).fit(old[:, None], cases.outcome)
    risk = recalibrate(model, cases).model.predict(cases.data).risk
    assert risk == approx(expected.predict_proba(old[:, None])[:, 1], abs=0.03)


def test_a_handful_of_cancers_is_refused(model):
    cases = replace(site(1, 0, 1, 100), outcome=np.arange(100) < 9)
    with pytest.raises(InputError, match="9 with the outcome"):
        recalibrate(model, cases)
