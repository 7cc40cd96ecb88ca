"""The figures and tables that the five source studies show."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score, roc_curve

from tests.tasks.evaluation.cohorts import labelled
from tests.tasks.report.examples import cohort, validation_of
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.report.calls_elsewhere import simpler_models
from thyroflow.tasks.report.discrimination import discrimination
from thyroflow.tasks.report.learners.candidates import candidates_section
from thyroflow.tasks.report.learners.chosen_features import chosen_feature_sections
from thyroflow.tasks.report.patches.validation import patch_sections
from thyroflow.tasks.study.model_table import build_learner

pytestmark = pytest.mark.filterwarnings("error")


def frame(table):
    return pd.DataFrame(list(table.rows), columns=list(table.header))


def test_each_stratum_has_its_roc_curve():
    v = validation_of(cohort(1, 300, ["AUS", "FN"]), cohort(2, 150, ["AUS", "FN"]))
    blocks = discrimination(v.evidence, None, None, v.thresholds).section.blocks
    (drawn,) = (frame(b.numbers) for b in blocks if getattr(b, "name", "") == "roc-by-stratum")
    for name, rows in v.evidence.strata().items():
        curve, expected = drawn[drawn.stratum == name], roc_auc_score(*v.evidence.of(rows)[:2])
        assert np.trapezoid(curve.sensitivity, curve.specificity) == approx(expected)


def test_a_simpler_model_gets_its_threshold_from_training():
    v = validation_of(cohort(1, 300), cohort(2, 150))
    learnt, judged = (1 - c.data.table.age.to_numpy() / 100 for c in (v.training, v.evidence.cases))
    evidence = replace(v.evidence, compared={"age": judged})
    out_of_fold = replace(v.out_of_fold, compared={"age": learnt})
    (table,) = simpler_models(evidence, v.training, out_of_fold, "youden")
    false, true, cuts = roc_curve(v.training.outcome, learnt)
    (_, threshold, sensitivity, *_) = table.rows[0]
    assert threshold == approx(cuts[(true - false).argmax()], abs=0.002)
    called = (judged >= threshold)[evidence.served]
    found = recall_score(evidence.cases.outcome[evidence.served], called)
    assert sensitivity.startswith(f"{found:.2f}")


def test_a_candidate_that_lost_has_its_odds_ratios():
    rng = np.random.default_rng(0)
    outcome = rng.random(200) < 0.5
    cases = labelled(outcome, size=rng.normal(outcome, 1), nlr=rng.normal(0.1 * outcome, 1))
    cases = replace(cases, data=replace(cases.data, covariates=("size",)))
    options = {"repeats": 2, "candidates": {"with-nlr": {"add": ["nlr"]}}}
    fit = build_learner("logistic", options, {}).fit(cases, SerialExecutor())
    base, added = candidates_section(fit.findings).blocks[-2:]
    assert fit.findings.best == 0 and len(base.rows) == 1 and added.caption.startswith("with-nlr")
    expected = np.exp(LogisticRegression(C=1e9).fit(cases.data.table, outcome).coef_[0, 1])
    found = frame(added).set_index("term")["adjusted odds ratio"]["nlr"]
    assert float(found.split()[0]) == approx(expected, abs=0.006)


def test_the_chosen_features_are_described_and_mapped_without_any_cases_values():
    rng = np.random.default_rng(0)
    outcome = np.arange(90) < 30
    columns = {f"f{n}": rng.lognormal(outcome * n / 2, 1.5) for n in range(4)}
    (section,) = chosen_feature_sections(Design.of(labelled(outcome, **columns)), np.array([3, 1]))
    drawn, table = section.blocks
    p = stats.mannwhitneyu(columns["f1"][outcome], columns["f1"][~outcome]).pvalue
    assert [row[0] for row in table.rows] == ["f3", "f1"] and table.rows[1][3] == f"{p:.3f}"
    means = frame(drawn.numbers).set_index("feature")
    assert means.shape == (2, 2) and means.positive["f3"] > 0 > means.negative["f3"]


def test_patches_bear_their_cases_outcome():
    risks = [np.array([0.9, 0.4]), np.empty(0), np.array([0.2, 0.6, 0.1])]
    (section,) = patch_sections(labelled([True, True, False]), {"colour": risks})
    (row,) = frame(section.blocks[0]).itertuples()
    assert (row.sensitivity, row.specificity, row.AUC) == (0.5, approx(2 / 3), "0.833")
    assert patch_sections(labelled([True]), {}) == []
