from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.tasks.learners.cohorts import figure, fitted, frame, synthetic, words
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.learners.icc import icc
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.report.learners.reproducibility import reproducibility_sections


def labelled(features=(), **columns):
    table = pd.DataFrame(columns)
    covariates, rows = tuple(name for name in table if name not in features), np.arange(len(table))
    return Labelled(Dataset(table, covariates, features), rows % 2 == 0, rows)


def test_numbers_are_imputed_and_scaled_and_indicators_stay_0_or_1():
    preparation = Preparation.fit(
        labelled(
            size=[1, 3, np.nan, 3, 8],
            site=["b", "a", "b", None, "c"],
            solid=[1, 1, 0, np.nan, 1],
            rounding=[0.3, 0.1 + 0.2, 0.3, 0.3, 0.3],
            empty=[np.nan] * 5,
        )
    )
    assert preparation.names == ("site=b", "site=a", "site=c", "size", "solid")
    new = pd.DataFrame({"size": [np.nan, 20], "site": ["c", None], "solid": [np.nan, 0]})
    deviation = np.std([1, 3, 3, 3, 8])
    expected = [[0, 0, 1, -0.6 / deviation, 1], [1, 0, 0, 16.4 / deviation, 0]]
    np.testing.assert_allclose(preparation.apply(Dataset(new)), expected)


def test_only_measured_features_are_held_within_their_training_range():
    preparation = Preparation.fit(labelled(("texture",), age=[-1.0, 1], texture=[-1.0, 1]))
    new = Dataset(pd.DataFrame({"age": [9.0], "texture": [9.0]}))
    assert preparation.apply(new).tolist() == [[9, 1]]


def test_a_column_of_ids_is_refused():
    with pytest.raises(InputError, match=r"note has 51 different categories.* at most 50"):
        Preparation.fit(labelled(note=[f"text {at}" for at in range(51)]))


def test_a_study_without_columns_is_refused():
    cohort = synthetic()
    with pytest.raises(InputError, match="List covariates"):
        fitted("logistic", replace(cohort, data=Dataset(cohort.data.table)))


def test_icc_matches_the_two_way_anova():
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    rng = np.random.default_rng(0)
    first = rng.normal(5, 2, 12)
    second = first + rng.normal(0.8, 1, 12)
    long = pd.DataFrame({"y": [*first, *second], "case": [*range(12)] * 2})
    long["reader"] = long.index // 12
    cases, readers, error = anova_lm(ols("y ~ C(case) + C(reader)", long).fit())["mean_sq"]
    expected = (cases - error) / (cases + error + 2 * (readers - error) / 12)
    found = icc(np.append(first, 9)[:, None], np.append(second, np.nan)[:, None])
    assert found == pytest.approx([expected])


def test_a_feature_must_satisfy_every_reader_who_judged_it():
    x = np.random.default_rng(0).normal(size=40)
    names = ("steady", "shifted", "fails_repeat", "other_phase", "seldom")
    cohort = labelled(names, **dict.fromkeys(names, x), age=x)
    second = cohort.data.table[list(names)].assign(shifted=x + 3, other_phase=np.nan, seldom=-x)
    second.loc[4:, "seldom"] = np.nan
    repeat = second.assign(shifted=x, fails_repeat=x[::-1])
    cohort = replace(
        cohort, replicates={"repeat": repeat[:20].reindex(range(40)), "second": second}
    )
    assert Preparation.fit(cohort).columns == ("age", "other_phase", "seldom", "steady")

    sections = reproducibility_sections(cohort)
    assert "3 of 5 features were kept" in words(sections)
    numbers = frame(figure(sections, "icc").numbers).set_index("feature")
    assert numbers.loc["steady"].tolist() == [1, 1, "yes"]
    assert "no feature was filtered" in words(reproducibility_sections(cohort.take(np.arange(4))))


def test_a_feature_that_is_mostly_blank_is_left_out_and_a_covariate_is_not():
    scarce, half = [1.0, 2.0, *[np.nan] * 4], [1.0, 2.0, 3.0, *[np.nan] * 3]
    training = labelled(("spread", "area"), tsh=scarce, spread=scarce, area=half)
    assert Preparation.fit(training).names == ("area", "tsh")
