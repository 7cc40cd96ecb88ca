"""What every table learner promises."""

import copy
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.tasks.learners.cohorts import blocks, explained, figure, fitted, frame, noise, synthetic
from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.methods.catalogue import (
    LEARNERS,
    learner_class,
    load_model,
    save_model,
)
from thyroflow.tasks.report.model_sections import (
    training_sections,
    validation_sections,
)
from thyroflow.tasks.study.model_table import build_learner

NAMES = [name for name in LEARNERS if name != "patch-network"]
QUICK = {
    "logistic": {"repeats": 11},
    "forest": {"trees": 30},
    "xgboost": {"trees": 40, "rate": 0.15},
    "consensus-svm": {"bootstraps": 2},
    "equation": {
        "intercept": -33.4,
        "coefficients": {
            "age": 0.05,
            "class=mid": 0.9,
            "class=high": 2.1,
            "signal": 0.03,
            "weak": 60,
        },
    },
}
ON_NOISE = {"intercept": 0, "coefficients": {"noise_0": 1, "noise_1": -1}}

every_learner = pytest.mark.parametrize("name", NAMES)
every_fitted = pytest.mark.parametrize("name", [name for name in NAMES if name != "equation"])

TRAINING, NEW = synthetic(), synthetic(60, seed=1, blanks=0)


def quick(name, **more):
    return {"repeats": 1, **QUICK.get(name, {}), **more}


@cache
def fit_of(name):
    return fitted(name, TRAINING, **quick(name))


def same(first, second):
    return np.array_equal(first, second, equal_nan=True)


def with_table(cases, table):
    return replace(cases, data=replace(cases.data, table=table))


class Scattered(SerialExecutor):
    """As a cluster: every item on its own copy of things, and in no helpful order."""

    def map(self, function, shared, items, *, gpu=False):
        pickle.dumps((function, shared, items))
        return [function(copy.deepcopy(shared), item) for item in reversed(items)][::-1]


@every_learner
def test_out_of_fold_risks_keep_patients_together_and_find_the_signal(name):
    out_of_fold = fit_of(name).out_of_fold
    assert out_of_fold.risks.shape == out_of_fold.folds.shape
    assert out_of_fold.risks.shape[1] == len(TRAINING)
    assert (pd.DataFrame(out_of_fold.folds.T).groupby(TRAINING.patients).nunique() == 1).all(
        axis=None
    )
    known = ~np.isnan(out_of_fold.risk)
    assert known.all() or name == "equation"
    assert roc_auc_score(TRAINING.outcome[known], out_of_fold.risk[known]) > 0.72


@pytest.mark.slow
@every_learner
def test_risks_are_calibrated_on_new_patients(name):
    model = fitted(name, synthetic(500, seed=2), **quick(name)).model
    new = synthetic(2500, seed=3, blanks=0)
    risk = model.predict(new.data).risk
    line = LogisticRegression(C=1e9).fit(np.log(risk / (1 - risk))[:, None], new.outcome)
    assert 0.75 < line.coef_[0, 0] < 1.33
    assert risk.mean() == pytest.approx(new.outcome.mean(), abs=0.05)
    assert roc_auc_score(new.outcome, risk) > 0.78


@every_learner
def test_neither_workers_nor_the_order_of_columns_change_the_result(name):
    data = TRAINING.data
    turned = Dataset(data.table.iloc[:, ::-1], data.covariates[::-1], data.features[::-1])
    again = build_learner(name, quick(name), {}).fit(replace(TRAINING, data=turned), Scattered())
    assert same(again.out_of_fold.risks, fit_of(name).out_of_fold.risks)
    assert same(again.model.predict(NEW.data).risk, fit_of(name).model.predict(NEW.data).risk)


@every_learner
def test_a_risk_depends_on_its_own_inputs_alone(name):
    model = fit_of(name).model
    together = model.predict(NEW.data).risk
    narrow = Dataset(NEW.data.table[list(model.inputs)])
    alone = [model.predict(narrow.take(np.array([row]))).risk[0] for row in range(12)]
    assert same(alone, together[:12])
    assert "constant" not in model.inputs
    assert model.predict(narrow.take(np.arange(0))).risk.shape == (0,)


@every_learner
def test_a_category_unseen_in_training_gets_no_risk(name):
    model = fit_of(name).model
    assert "class" in model.inputs
    cases = NEW.data.table[:1].iloc[[0, 0, 0]].assign(**{"class": ["high", "HIGH", "severe"]})
    lower, upper, unseen = model.predict(Dataset(cases.reset_index(drop=True))).risk
    assert lower == upper
    assert np.isnan(unseen)


@every_learner
def test_a_stored_model_is_plain_and_gives_the_same_risks(name, tmp_path):
    model = fit_of(name).model
    save_model(model, tmp_path)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        if path.suffix == ".json":
            json.loads(path.read_text(), parse_constant=pytest.fail)
        else:
            with np.load(path, allow_pickle=False) as arrays:
                assert all(arrays[key].dtype != object for key in arrays)
    loaded = load_model(tmp_path)
    before, after = model.predict(NEW.data), loaded.predict(NEW.data)
    assert same(before.risk, after.risk)
    assert before.compared.keys() == after.compared.keys()
    assert all(same(risk, after.compared[key]) for key, risk in before.compared.items())
    sample = model.predict(model.sample()).risk
    assert np.isfinite(sample).all()
    assert same(sample, loaded.predict(loaded.sample()).risk)


def test_options_and_scoring_import_no_heavy_library(tmp_path):
    for name in NAMES:
        save_model(fit_of(name).model, tmp_path / name)
    script = """
import pathlib, sys
from thyroflow.tasks.study.model_table import build_learner
from thyroflow.tasks.methods.catalogue import learner_class, load_model
build_learner("logistic", {"per_stratum": True, "candidates": {"b": {"learner": "svm"}}}, {})
for folder in pathlib.Path(sys.argv[1]).iterdir():
    learner_class(folder.name)
    model = load_model(folder)
    model.predict(model.sample())
print(*{"sklearn", "xgboost", "scipy", "matplotlib", "numba", "torch"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("", "")


@every_learner
def test_every_option_has_a_line_of_help(name):
    assert all(field.description for field in learner_class(name).model_fields.values())


@every_learner
def test_sections_are_well_formed(name):
    fit = fit_of(name)
    sections = [*training_sections(fit), *validation_sections(fit.model, NEW)]
    assert sections
    names = [each.name for each in blocks(sections, "figure")]
    assert len(names) == len(set(names))
    for each in blocks(sections, "figure"):
        ElementTree.fromstring(each.svg)
    for table in [*blocks(sections, "table"), *(f.numbers for f in blocks(sections, "figure"))]:
        assert {len(row) for row in table.rows} == {len(table.header)}


@every_learner
def test_an_explanation_leads_from_the_average_risk_to_the_case_s(name):
    model = fit_of(name).model
    case = Dataset(NEW.data.table[:1].assign(signal=1120.0))
    parts = frame(figure(explained(model, TRAINING, case), "contributions").numbers).set_index(
        "column"
    )
    assert parts["log odds"].idxmax() == "signal"
    (risk,) = model.predict(case).risk
    start = np.log(TRAINING.outcome.sum() / (~TRAINING.outcome).sum())
    assert start + parts["log odds"].sum() == pytest.approx(np.log(risk / (1 - risk)))


def with_grades(cohort, risks):
    """With a column `grade`, whose categories have these risks whatever the other columns say."""
    rng = np.random.default_rng(3)
    grade = rng.choice(list(risks), len(cohort))
    outcome = rng.random(len(cohort)) < pd.Series(grade).map(risks).to_numpy()
    table = cohort.data.table[["age", "sex", "signal"]].assign(grade=grade)
    data = Dataset(table, ("age", "sex", "grade"), ("signal",), grades={"grade": tuple(risks)})
    return replace(cohort, data=data, outcome=outcome)


@every_fitted
@pytest.mark.parametrize("risks", [(0.1, 0.7, 0.3, 0.9), (0.9, 0.6, 0.3, 0.1)])
def test_the_risk_never_falls_from_one_grade_to_the_next(name, risks, tmp_path):
    grades = ("II", "I", "III", "IV")
    training = with_grades(TRAINING, dict(zip(grades, risks, strict=True)))
    fit = fitted(name, training, **quick(name))
    save_model(fit.model, tmp_path / "model")
    model, table = load_model(tmp_path / "model"), NEW.data.table
    found = np.array([model.predict(Dataset(table.assign(grade=grade))).risk for grade in grades])
    assert (np.diff(found, axis=0) >= -1e-12).all()
    if risks[-1] > risks[0]:
        assert (found[-1] - found[0]).mean() > 0.3
        assert not np.isnan(model.predict(model.sample()).risk).any()
        assert explained(model, training, Dataset(table[:1].assign(grade="IV")))


@pytest.mark.parametrize("name", ["logistic", "stepwise", "lasso-nomogram", "svm"])
def test_no_risk_depends_on_which_category_is_the_commonest(name):
    """Two are equally common, and the first by name counts as the commonest."""
    table = TRAINING.data.table[["age", "class"]].assign(**{"class": list("aabbc") * 40})
    chance = table["class"].map({"a": 0.15, "b": 0.8, "c": 0.4}).to_numpy()
    outcome, risks = np.random.default_rng(0).random(200) < chance, []
    for names in ({}, {"a": "z"}):
        data = Dataset(table.replace(names), ("age", "class"))
        fit = fitted(name, replace(TRAINING, data=data, outcome=outcome), **quick(name))
        risks.append(fit.model.predict(data).risk)
    assert np.ptp(risks[0]) > 0.4
    assert risks[0] == pytest.approx(risks[1], abs=1e-3)


@every_fitted
def test_covariates_alone_stand_beside_the_model(name):
    fit = fit_of(name)
    assert fit.out_of_fold.compared["covariates alone"].shape == (len(TRAINING),)
    alone = fit.model.predict(NEW.data).compared["covariates alone"]
    other_signal = Dataset(NEW.data.table.assign(signal=900.0))
    assert same(alone, fit.model.predict(other_signal).compared["covariates alone"])
    assert roc_auc_score(NEW.outcome, alone) > 0.6


@every_fitted
def test_a_table_of_covariates_needs_no_features(name):
    table = TRAINING.data.table
    fit = fitted(name, replace(TRAINING, data=Dataset(table, tuple(table))), **quick(name))
    risks = fit.model.predict(NEW.data)
    assert roc_auc_score(NEW.outcome, risks.risk) > 0.7
    assert not risks.compared
    assert not fit.out_of_fold.compared


@every_fitted
def test_a_feature_that_readers_disagree_on_is_left_out(name):
    second = TRAINING.data.table[list(TRAINING.data.features)].copy()
    second["signal"] = second["signal"].to_numpy()[::-1]
    second[30:] = np.nan
    fit = fitted(name, replace(TRAINING, replicates={"second": second}), **quick(name))
    assert "signal" not in fit.model.inputs
    assert roc_auc_score(TRAINING.outcome, fit.out_of_fold.risk) < 0.78


@every_fitted
def test_with_nothing_to_learn_from_the_risk_is_the_prevalence(name):
    empty = pd.DataFrame({"constant": 1.0, "blank": np.nan}, index=range(len(TRAINING)))
    fit = fitted(name, replace(TRAINING, data=Dataset(empty, (), tuple(empty))), **quick(name))
    model = fit.model
    assert model.inputs == ()
    assert model.predict(model.sample()).risk == pytest.approx(TRAINING.outcome.mean(), abs=0.02)
    assert training_sections(fit)
    assert explained(model, TRAINING, NEW.data.take(np.array([0])))


@every_fitted
def test_the_smallest_cohort_fits_even_when_separated_and_a_smaller_is_refused(name):
    cohort = synthetic(24)
    outcome = cohort.patients < 10
    cohort = with_table(cohort, cohort.data.table.assign(weak=outcome + cohort.patients / 100))
    fit = fitted(name, replace(cohort, outcome=outcome), **quick(name))
    risk = fit.model.predict(cohort.data).risk
    assert ((risk > 0) & (risk < 1)).all()
    assert roc_auc_score(outcome, risk) > 0.9
    with pytest.raises(InputError, match="9 with the outcome and 15 without, and needs 10"):
        fitted(name, replace(cohort, outcome=cohort.patients < 9), **quick(name))


def aucs_on_noise(name, options, shuffles, patients):
    """The mean AUC in the folds and on held-out patients."""
    found = []
    for seed in range(shuffles):
        cohort = noise(2 * patients, seed=seed)
        training, held_out = (
            cohort.take(np.flatnonzero(cohort.patients % 2 == side)) for side in (0, 1)
        )
        fit = fitted(name, training, **options | (ON_NOISE if name == "equation" else {}))
        folds = fold_aucs(training.outcome, fit.out_of_fold.risks, fit.out_of_fold.folds)
        risk = fit.model.predict(held_out.data).risk
        found.append((folds.mean(), roc_auc_score(held_out.outcome, risk)))
    return np.mean(found, axis=0)


@pytest.mark.slow
@every_learner
def test_noise_gives_a_coin_toss(name):
    # Selection before the folds, or folds by case, would give 0.75 or more.
    assert aucs_on_noise(name, quick(name), 3, 100) == pytest.approx(0.5, abs=0.11)


@pytest.mark.long
@every_learner
def test_noise_gives_a_coin_toss_over_fifty_shuffles(name):
    # More repeats would only average more folds of the same kind.
    found = aucs_on_noise(name, {"repeats": 10 if name == "logistic" else 1}, 50, 171)
    print(f"\n{name}: {found[0]:.3f} in the folds, {found[1]:.3f} held out")  # noqa: T201
    assert found == pytest.approx(0.5, abs=0.03)


def test_the_noise_would_expose_a_leak():
    cohort = noise(100, seed=0)
    by_case = fitted("logistic", replace(cohort, patients=np.arange(len(cohort))), repeats=2)
    best = cohort.data.table.corrwith(pd.Series(cohort.outcome)).abs().nlargest(50).index
    screened = replace(cohort, data=replace(cohort.data, features=tuple(best)))
    for fit in (by_case, fitted("logistic", screened, repeats=2)):
        assert roc_auc_score(cohort.outcome, fit.out_of_fold.risk) > 0.75
