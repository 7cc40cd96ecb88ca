from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from tests.tasks.learners.cohorts import fitted, synthetic, table_with
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.preparation import prepare
from thyroflow.tasks.learners.screening import anova
from thyroflow.tasks.learners.stepwise import select_stepwise
from thyroflow.tasks.report.learners.groups import anova_and_scheffe
from thyroflow.tasks.report.model_sections import (
    training_sections,
)

COHORT = synthetic(blanks=0)


def test_the_screen_is_a_one_way_anova():
    prepared, table, y = prepare(Design.of(COHORT)), COHORT.data.table, COHORT.outcome
    p = dict(zip(prepared.preparation.names, anova(prepared, y), strict=True))
    assert p["weak"] == pytest.approx(stats.f_oneway(table["weak"][y], table["weak"][~y]).pvalue)
    by_class = [y[table["class"] == level] * 1.0 for level in ("low", "mid", "high")]
    assert p["class=high"] == p["class=mid"] == pytest.approx(stats.f_oneway(*by_class).pvalue)


def test_a_proxy_enters_first_and_leaves_when_its_causes_are_in():
    rng = np.random.default_rng(0)
    a, b, error = rng.normal(size=(3, 600))
    y = rng.random(600) < 1 / (1 + np.exp(-1.5 * (a + b)))
    x = np.column_stack([a + b + 0.7 * error, a, b, a])
    inside, steps = select_stepwise(x, np.arange(4), y)
    assert (inside[0], inside[2], inside[[1, 3]].sum()) == (False, True, 1)
    assert [(step.column, step.added) for step in (steps[0], steps[-1])] == [(0, True), (0, False)]

    def glm(columns):
        design = np.column_stack([np.ones(600), x[:, columns]])
        return sm.GLM(y, design, sm.families.Binomial()).fit()

    second = glm([0]).score_test(exog_extra=x[:, [steps[1].column]])
    assert steps[1].p == pytest.approx(float(np.ravel(second[1])[0]), rel=1e-4)
    lost = glm([1, 2]).deviance - glm([0, 1, 2]).deviance
    assert steps[-1].p == pytest.approx(stats.chi2.sf(lost, 1), rel=1e-4)


def test_scheffe_is_a_contrast_held_to_the_f_of_all_groups():
    rng = np.random.default_rng(0)
    samples = {"a": rng.normal(0, 1, 12), "b": rng.normal(1, 1, 20), "c": rng.normal(0.4, 1, 9)}
    overall, pairs = anova_and_scheffe(samples)
    assert overall == pytest.approx(stats.f_oneway(*samples.values()).pvalue)
    groups = pd.get_dummies(np.repeat([0, 1, 2], [12, 20, 9]), dtype=float)
    contrast = sm.OLS(np.concatenate(list(samples.values())), groups).fit().f_test([1, -1, 0])
    assert pairs["a", "b"] == pytest.approx(stats.f.sf(contrast.fvalue / 2, 2, 38))


def test_features_are_described_by_outcome_or_by_groups():
    plain = fitted("stepwise", COHORT, repeats=1)
    assert f"positive (n = {COHORT.outcome.sum()})" in table_with(
        training_sections(plain), "ANOVA p"
    )

    groups = np.where(COHORT.data.table["signal"] > 1000, "papillary", "goitre")
    groups[:3], groups[3] = "other", ""
    grouped = fitted("stepwise", replace(COHORT, groups=groups), repeats=1, groups="histology")
    assert np.array_equal(grouped.out_of_fold.risks, plain.out_of_fold.risks)
    section = training_sections(grouped)[-1]
    assert section.title == "Features by histology"
    summary, medians, normality = ({row[0]: row[1:] for row in b.rows} for b in section.blocks)
    goitre = COHORT.data.table["signal"][groups == "goitre"]
    assert medians["signal"][0].startswith(f"{goitre.median():.4g} ({goitre.quantile(0.25):.4g} ")
    assert "goitre and papillary: <0.001" in summary["signal"][-1]
    expected = stats.normaltest(COHORT.data.table["noise_0"][groups == "goitre"]).pvalue
    assert normality["noise_0"][:2] == (f"{expected:.3f}", "n/a")


def test_a_column_of_ids_makes_no_groups():
    with pytest.raises(InputError, match=r"MRN has 160 different values.* at most 12"):
        fitted("stepwise", replace(COHORT, groups=COHORT.patients.astype(str)), groups="MRN")
