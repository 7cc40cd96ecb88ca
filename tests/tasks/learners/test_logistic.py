import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tests.tasks.learners.cohorts import (
    blocks,
    explained,
    figure,
    fitted,
    frame,
    noise,
    synthetic,
    table_with,
    words,
)
from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.report.model_sections import (
    training_sections,
)

COHORT = synthetic(300, noise=0, blanks=0)


def with_columns(cohort, table):
    return replace(cohort, data=Dataset(table, tuple(table)))


def test_the_model_is_the_mean_of_a_thousand_penalised_fits():
    cohort = with_columns(COHORT, COHORT.data.table[["age", "signal"]])
    assert fitted("logistic", cohort).out_of_fold.folds.shape == (250, len(cohort))

    fit, x = fitted("logistic", cohort, repeats=2), cohort.data.table.to_numpy()
    assert len(np.unique(fit.out_of_fold.folds)) == 4
    betas = []
    for risks, folds in zip(fit.out_of_fold.risks, fit.out_of_fold.folds, strict=True):
        for fold in range(4):
            own = folds != fold
            z = (x - x[own].mean(axis=0)) / x[own].std(axis=0)
            peer = LogisticRegression(solver="newton-cholesky", tol=1e-10)
            peer.fit(z[own], cohort.outcome[own])
            assert risks[~own] == pytest.approx(peer.predict_proba(z[~own])[:, 1])
            betas.append([*peer.intercept_, *peer.coef_[0]])
    estimator = fit.model.estimator
    assert [estimator.intercept, *estimator.coefficients] == pytest.approx(np.mean(betas, axis=0))


@pytest.mark.parametrize("name", ["logistic", "stepwise", "lasso-nomogram"])
def test_the_printed_equation_gives_the_models_risks(name):
    cohort = with_columns(COHORT, COHORT.data.table)
    fit = fitted(name, cohort, repeats=1)
    text = next(
        b.text for b in blocks(training_sections(fit), "text") if b.text.startswith("log odds =")
    )
    text = text.replace("−", "-")
    terms = re.findall(r"([+-]) (\S+) × \[(.+?)\]", text)
    copy = fitted(
        "equation",
        cohort,
        intercept=float(text.split()[3]),
        coefficients={term: float(sign + weight) for sign, weight, term in terms},
    )
    assert copy.out_of_fold.risk == pytest.approx(fit.model.predict(cohort.data).risk, abs=1e-5)


def test_separated_and_collinear_terms_are_marked():
    table = COHORT.data.table[["age", "signal"]].assign(months=12 * COHORT.data.table["age"])
    table["rare"] = np.where(COHORT.outcome & (COHORT.patients < 8), "yes", "no")
    fit = fitted("logistic", with_columns(COHORT, table), repeats=2)
    ratios = table_with(training_sections(fit), "single odds ratio").set_index("term")
    assert (
        ratios.loc["rare=yes", ["single odds ratio", "adjusted odds ratio"]].eq("separated").all()
    )
    assert ratios.loc[["age", "months"], "adjusted odds ratio"].eq("collinear").all()
    assert " to " in ratios.loc["age", "single odds ratio"]
    assert " to " in ratios.loc["signal", "adjusted odds ratio"]
    assert np.abs(fit.model.estimator.coefficients).max() < 2


def test_a_wide_table_is_recalibrated_and_its_equation_is_in_the_numbers():
    extra = noise(len(COHORT), seed=0, features=300).data.table[: len(COHORT)]
    table = pd.concat([COHORT.data.table[["signal"]], extra], axis=1)
    fit = fitted("logistic", with_columns(COHORT, table), repeats=2)
    sections = training_sections(fit)
    assert "too extreme" in words(sections)
    assert len(table_with(sections, "single odds ratio")) == 40
    weights = frame(figure(sections, "coefficients").numbers).set_index("term")["in the equation"]
    log_odds = weights["(intercept)"] + table @ weights[table.columns]
    assert fit.model.predict(Dataset(table)).risk == pytest.approx(1 / (1 + np.exp(-log_odds)))


def test_odd_names_stay_text_in_figures():
    name = r"$\bad{ <script>& 크기"
    cohort = with_columns(COHORT, COHORT.data.table[["signal"]].set_axis([name], axis=1))
    fit = fitted("logistic", cohort, repeats=1)
    sections = [
        *training_sections(fit),
        *explained(fit.model, cohort, cohort.data.take(np.array([0]))),
    ]
    assert len(blocks(sections, "figure")) == 2
    assert all(r"$\bad{ &lt;script&gt;&amp; 크기" in f.svg for f in blocks(sections, "figure"))
