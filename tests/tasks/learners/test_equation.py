from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.tasks.learners.cohorts import explained, fitted, synthetic, words
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.report.model_sections import (
    training_sections,
)
from thyroflow.tasks.study.model_table import build_learner

COHORT = synthetic(blanks=0)

# The coefficient, and the medians of benign and malignant aspirates, from "Computerized
# Cytological Features for Papillary Thyroid Cancer Diagnosis".
PUBLISHED = {
    "nuclear_area_um2_mean": (0.06557, 56.0, 75.1),
    "elongation_mean": (8.94005, 0.505, 0.546),
    "nc_saturation_ratio": (-1.27953, 1.944, 1.693),
    "nc_area_ratio": (1.895, 0.998, 1.230),
    "polarity_deg": (0.038098, 14.0, 22.5),
    "inclusion_index": (32.1987, 0.0, 0.006),
}


def test_the_published_cytology_equation_gives_its_risks_at_the_medians():
    table = pd.DataFrame({name: row[1:] for name, row in PUBLISHED.items()})
    medians = Labelled(Dataset(table, (), tuple(table)), np.array([False, True]), np.arange(2))
    coefficients = {name: row[0] for name, row in PUBLISHED.items()}
    for training in (medians, medians.take(np.arange(0))):
        fit = fitted("equation", training, intercept=-9.71158, coefficients=coefficients)
        assert fit.model.predict(medians.data).risk.round(2).tolist() == [0.17, 0.79]


def test_it_names_its_columns_and_ignores_the_outcomes():
    options = {"intercept": -1, "coefficients": {"sex = f": 2, "class=low": 0, "class=high": 0}}
    learner = build_learner("equation", options, {})
    assert (learner.learns, learner.added_columns()) == (False, ("sex", "class"))
    expected = np.where(COHORT.data.table["sex"] == "F", 0.7310586, 0.2689414)
    for outcome in (COHORT.outcome, ~COHORT.outcome):
        fit = fitted("equation", replace(COHORT, outcome=outcome), **options)
        assert fit.out_of_fold.risk == pytest.approx(expected)
        assert fit.model.inputs == ("sex",)


def test_a_blank_gets_no_risk_and_is_counted():
    table = COHORT.data.table.copy()
    table.loc[0, "age"] = table.loc[1, "sex"] = np.nan
    cohort = replace(COHORT, data=replace(COHORT.data, table=table))
    fit = fitted("equation", cohort, intercept=0, coefficients={"age": 0.01, "sex=F": 1})
    assert np.flatnonzero(np.isnan(fit.model.predict(cohort.data).risk)).tolist() == [0, 1]
    assert "left out 2 of 200" in words(training_sections(fit))
    assert "no risk" in words(explained(fit.model, cohort, cohort.data.take(np.array([0]))))


@pytest.mark.parametrize(
    ("coefficients", "message"),
    [
        ({"signl": 1}, 'no column or feature called signl. Did you mean "signal"'),
        ({"sex": 1}, 'holds categories. Name one, as in "sex=F"'),
        ({"age=50": 1}, "holds numbers. List it as categorical"),
        ({"sex=female": 1}, "the categories are F, M"),
        ({"sex=F": 1, "sex = f": 2}, "are the same term"),
        ({"sex=": 1}, "neither a column nor"),
        ({"age": float("nan")}, "finite"),
        ({}, "at least 1"),
    ],
)
def test_a_term_that_cannot_be_meant_is_refused(coefficients, message):
    with pytest.raises(InputError, match=message):
        fitted("equation", COHORT, intercept=0, coefficients=coefficients)
