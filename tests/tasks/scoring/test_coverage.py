import math

import numpy as np
import pandas as pd
import pytest

from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.scoring.coverage import Coverage, mostly_empty

TRAINING = pd.DataFrame(
    {
        "size_mm": np.linspace(5, 45, 50),
        "tsh": np.linspace(0, 10, 50),
        "sex": pd.Series(["F", "M"] * 25, dtype="str"),
        **{f"f{number}": np.linspace(-1, 1, 50) for number in range(6)},
    }
)
COVERAGE = Coverage(
    Profile.of(TRAINING, np.zeros(50), 0), ["size_mm", "tsh", "sex"], list(TRAINING)[3:]
)
USUAL = {"size_mm": 20.0, "tsh": 2.0, "sex": "F"}
FEATURES = dict.fromkeys(COVERAGE.features, 0.0)


def why_not(values, features, coverage=COVERAGE):
    return next((doubt.reason for doubt in coverage.out_of_range(values, features)), None)


@pytest.mark.parametrize(
    "values", [{}, {"size_mm": 60.0}, {"size_mm": 3.0}, {"tsh": 0.0}, {"sex": None}]
)
def test_a_case_near_the_training_patients_is_covered(values):
    assert why_not(USUAL | values, FEATURES) is None


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [("size_mm", 200.0, "200"), ("size_mm", 1.2, "1.2"), ("tsh", -1.0, "-1"), ("sex", "X", '"X"')],
)
def test_another_unit_a_code_for_missing_or_a_new_category_is_named(name, value, shown):
    assert f"{name} is {shown}" in why_not(USUAL | {name: value}, FEATURES)


def test_one_odd_feature_is_normal_and_many_are_not():
    assert why_not(USUAL, FEATURES | {"f0": 50}) is None
    assert "2 of the model's 6" in why_not(USUAL, FEATURES | {"f0": 50, "f1": -50})
    assert "could not be measured" in why_not(USUAL, {"f0": 0, "f1": 0, "f2": math.nan})


def test_blanks_are_noted_until_they_are_the_majority():
    assert "tsh, f1" in COVERAGE.empty(USUAL | {"tsh": None}, FEATURES | {"f1": math.nan})
    assert mostly_empty({"a": 1.0, "b": None}, ["a", "b"]) is None
    assert "2 of 3" in mostly_empty({"a": 1.0, "b": None, "c": None}, ["a", "b", "c"])


def test_a_wide_table_of_skewed_values_is_rarely_refused_by_chance():
    rng = np.random.default_rng(0)
    training, new = (
        pd.DataFrame(rng.lognormal(0, 0.5, (n, 1000))).add_prefix("x") for n in (300, 200)
    )
    coverage = Coverage(Profile.of(training, np.zeros(300), 0), list(training), [])
    refused = [why_not(row, {}, coverage) is not None for row in new.to_dict("records")]
    assert np.mean(refused) < 0.02
