from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.tasks.learners.cohorts import figure, fitted, frame, synthetic, table_with
from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.learners.candidates import choose
from thyroflow.tasks.report.model_sections import (
    training_sections,
)
from thyroflow.tasks.study.model_table import build_learner

WHOLE = synthetic()
COHORT = replace(WHOLE, data=Dataset(WHOLE.data.table, ("age", "class")))
CANDIDATES = {
    "useless": {"add": "noise_0"},
    "useful": {"add": ["signal", "age"]},
    "kernel": {"learner": "svm"},
}


@pytest.fixture(scope="module")
def fit():
    return fitted("logistic", COHORT, repeats=5, seed=7, candidates=CANDIDATES)


def test_the_best_mean_auc_is_registered(fit):
    direct = replace(COHORT, data=Dataset(WHOLE.data.table, ("age", "class", "signal")))
    expected = fitted("logistic", direct, repeats=5, seed=7)
    assert fit.model.inputs == ("age", "class", "signal")
    assert np.array_equal(fit.out_of_fold.risks, expected.out_of_fold.risks)
    assert [section.title for section in training_sections(fit)][:2] == [
        "Candidates",
        "The logistic model",
    ]


def test_candidates_share_folds_and_their_tests_are_corrected(fit):
    sections = training_sections(fit)
    aucs = frame(figure(sections, "candidates").numbers)
    alone = fitted("svm", COHORT, folds=4, seed=7).out_of_fold
    assert aucs["kernel"].tolist() == fold_aucs(COHORT.outcome, alone.risks, alone.folds).tolist()

    tests = table_with(sections, "adjusted p").set_index("candidate")
    for name, column in (("useful", "useful (registered)"), ("kernel", "kernel")):
        # Twelve folds, each holding out a third as many cases as it trains on.
        t = stats.ttest_rel(aucs[column], aucs["base"]).statistic / np.sqrt(1 + 12 / 3)
        expected = min(1, 3 * 2 * stats.t.sf(abs(t), 11))
        assert float(tests.loc[name, "adjusted p"].lstrip("<")) == pytest.approx(expected, abs=1e-3)


def test_a_candidate_needs_a_real_lead():
    rng = np.random.default_rng(0)
    base, noise = rng.normal(0.8, 0.03, 40), rng.normal(0, 0.03, 40)
    noise -= noise.mean()
    lucky, steady, better = base + 0.015 + noise, base + 0.004, base + 0.014 + noise / 10
    assert choose(np.array([base, lucky, steady]), 4) == 0
    assert choose(np.array([base, lucky, steady, better]), 4) == 3


def test_a_tie_goes_to_the_base():
    fit = fitted("logistic", COHORT, repeats=1, candidates={"same": {"add": "constant"}})
    assert table_with(training_sections(fit), "adjusted p")["adjusted p"][1] == "1.000"
    assert "base (registered)" in figure(training_sections(fit), "candidates").numbers.header


def test_an_equation_competes_on_the_cases_that_it_covers():
    published = {"learner": "equation", "intercept": -30, "coefficients": {"signal": 0.03}}
    options = {"repeats": 1, "groups": "site", "candidates": {**CANDIDATES, "old": published}}
    learner = build_learner("logistic", options, {})
    assert learner.added_columns() == ("noise_0", "signal", "age")
    assert learner.groups_column() == "site"
    assert learner.model_dump()["candidates"][3]["learner"]["cost"] == 1
    fit = fitted("logistic", COHORT, repeats=5, seed=7, candidates={"old": published})
    assert fit.model.inputs == ("signal",)


def test_an_unknown_column_is_named():
    with pytest.raises(
        InputError, match=r'no column or ratio called signl\. Did you mean "signal"'
    ):
        fitted("logistic", COHORT, repeats=1, candidates={"typo": {"add": "signl"}})
