import json
import re

import numpy as np
import pandas as pd
import pytest

from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.methods.catalogue import load_model
from thyroflow.tasks.study.model_table import build_learner

EQUATION = {"intercept": 0, "coefficients": {"age": 1}}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("logistc", {}, 'Did you mean "logistic"?'),
        ("zzz", {}, "Choose from logistic, lasso-nomogram"),
        ("logistic", {"repeat": 3}, '[model] repeat: There is no such key. Did you mean "repeats"'),
        ("logistic", {"candidate": {}}, 'Did you mean "candidates"?'),
        ("logistic", {"folds": 1}, "[model] folds = 1"),
        ("logistic", {"per_stratum": "perhaps"}, "[model] per_stratum"),
        ("logistic", {"candidates": {"a": "forest"}}, "[model] candidates.a"),
        ("logistic", {"candidates": {"a": {"learner": "forrest"}}}, 'Did you mean "forest"?'),
        ("logistic", {"candidates": {"a": {"ad": ["nlr"]}}}, "[model.candidates.a] ad:"),
        ("logistic", {"candidates": {"a": {"seed": 1}}}, "all candidates share it"),
        ("logistic", {"candidates": {"base": {}}}, "Choose another name"),
        ("equation", {"intercept": 0}, "[model] coefficients is missing"),
        ("equation", {**EQUATION, "per_stratum": True}, "the same in every stratum"),
        ("equation", {**EQUATION, "candidates": {"a": {"add": "nlr"}}}, "reads only the columns"),
    ],
)
def test_a_wrong_model_table_names_the_place_and_the_cure(name, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_learner(name, options, {})


@pytest.mark.parametrize(
    "stamp", [{"kind": "json:JSONDecoder", "format": 1}, {"kind": "table", "format": 2}]
)
def test_only_listed_kinds_and_known_formats_load(tmp_path, stamp):
    (tmp_path / "kind.json").write_text(json.dumps(stamp))
    with pytest.raises(InputError, match="cannot read a model of kind"):
        load_model(tmp_path)


def test_format_1_still_loads(tmp_path):
    """Users keep their models, so these files are spelt out and never regenerated."""
    age = {"column": "age", "level": None, "fill": 50, "high": 70, "centre": 50, "scale": 10}
    male = {"column": "sex", "level": "M", "fill": 0, "centre": 0, "scale": 1}
    stored = {
        "calibration": {"intercept": -1, "slope": 0.5},
        "compared": [],
        "preparation": {"terms": [age, male], "levels": {"sex": ["F", "M"]}},
    }
    (tmp_path / "kind.json").write_text('{"kind": "table", "format": 1}')
    (tmp_path / "table.json").write_text(json.dumps(stored))
    np.savez(tmp_path / "estimator.npz", kind="linear", intercept=2.0, coefficients=[1.0, -2.0])
    cases = Dataset(pd.DataFrame({"age": [np.nan, 90, 60], "sex": ["F", "M", "F"]}))
    assert load_model(tmp_path).predict(cases).risk == pytest.approx([0.5, 0.5, 0.6224593])
