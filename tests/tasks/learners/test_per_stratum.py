from dataclasses import replace

import numpy as np
import pytest

from tests.tasks.learners.cohorts import blocks, explained, fitted, synthetic, table_with
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.report.model_sections import (
    training_sections,
)

WHOLE = synthetic(300)
STRATA = np.select(
    [WHOLE.patients < 3, WHOLE.patients < 15, WHOLE.patients < 160], ["", "rare", "<55"], "≥55/up"
)
COHORT = replace(WHOLE, data=replace(WHOLE.data, strata=STRATA))
WITHOUT = np.isin(STRATA, ["", "rare"])


@pytest.fixture(scope="module")
def fit():
    return fitted("logistic", COHORT, repeats=2, per_stratum=True)


def test_each_stratum_gets_the_model_of_its_own_patients(fit):
    risks = fit.model.predict(COHORT.data)
    for stratum in ("<55", "≥55/up"):
        rows = np.flatnonzero(stratum == STRATA)
        own = fitted("logistic", COHORT.take(rows), repeats=2)
        assert np.array_equal(risks.risk[rows], own.model.predict(COHORT.data.take(rows)).risk)
        assert np.array_equal(fit.out_of_fold.risks[:, rows], own.out_of_fold.risks)


def test_a_stratum_without_a_model_gets_no_risk(fit):
    risks, out_of_fold = fit.model.predict(COHORT.data), fit.out_of_fold
    for each in (risks, out_of_fold):
        assert np.array_equal(np.isnan(each.risk), WITHOUT)
        assert np.array_equal(np.isnan(each.compared["covariates alone"]), WITHOUT)
    assert np.isnan(fit.model.predict(WHOLE.data).risk).all()


def test_sections_name_their_stratum_and_keep_their_files_apart(fit):
    sections = training_sections(fit)
    assert table_with(sections, "has a model")["has a model"].tolist() == ["yes", "no", "yes"]
    names = [figure.name for figure in blocks(sections, "figure")]
    assert names == ["stratum-1-coefficients", "stratum-2-coefficients"]
    (explanation,) = explained(fit.model, COHORT, COHORT.data.take(np.array([200])))
    assert explanation.title.endswith(": ≥55/up")


def test_strata_choose_their_own_candidates_and_are_stored(tmp_path):
    candidates = {"few": {"learner": "stepwise", "repeats": 1}}
    model = fitted("logistic", COHORT, repeats=2, per_stratum=True, candidates=candidates).model
    save_model(model, tmp_path)
    loaded = load_model(tmp_path)
    for cases in (COHORT.data, loaded.sample()):
        np.testing.assert_array_equal(loaded.predict(cases).risk, model.predict(cases).risk)
    assert np.isfinite(loaded.predict(loaded.sample()).risk).all()
    assert not loaded.heavy


def test_it_needs_strata_and_one_large_enough():
    with pytest.raises(InputError, match="Set strata under"):
        fitted("logistic", WHOLE, per_stratum=True)
    with pytest.raises(InputError, match=r"No stratum has the 10 .*rare has \d+ and \d+"):
        fitted("logistic", COHORT.take(np.flatnonzero(WITHOUT)), per_stratum=True)


def test_a_refusal_names_its_stratum():
    small = COHORT.take(np.flatnonzero(COHORT.patients < 50))
    with pytest.raises(InputError, match="In stratum <55: Too few patients"):
        fitted("logistic", small, per_stratum=True, folds=20)
