"""The fits that are written here, and the stored ones, against the libraries."""

import numpy as np
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from thyroflow.tasks.core.regression import expit, fit_logistic
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import fit_mlp, fit_svm
from thyroflow.tasks.learners.lasso import largest_penalty, lasso_path
from thyroflow.tasks.learners.trees import fit_forest, fit_xgboost

RNG = np.random.default_rng(0)
# Rounded, so that new cases fall exactly on the trees' thresholds.
X, NEW = RNG.normal(size=(2, 150, 5)).round(1)
Y = RNG.random(150) < expit(2 * X[:, 1] - X[:, 3] - 0.5)


def test_boosted_trees_score_as_xgboost_does(monkeypatch):
    boosters, train = [], xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *a: boosters.append(train(*a)) or boosters[0])
    ours = fit_xgboost(X, Y, seed=0, trees=30).score(NEW)
    theirs = boosters[0].predict(xgboost.DMatrix(NEW, nthread=1), output_margin=True)
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_a_forest_votes_as_its_trees_do_and_draws_patients(monkeypatch):
    votes, draws, fit = [], [], DecisionTreeRegressor.fit

    def watched(tree, x, y, weights, **options):
        draws.append(weights)
        votes.append(fit(tree, x, y, weights, **options).predict(NEW))
        return tree

    monkeypatch.setattr(DecisionTreeRegressor, "fit", watched)
    forest = fit_forest(X, Y, np.arange(150) // 2, seed=0, trees=20)
    assert expit(forest.score(NEW)) == pytest.approx(np.mean(votes, axis=0).clip(1 / 22, 21 / 22))
    assert all(np.array_equal(each[::2], each[1::2]) for each in draws)


def test_trees_do_without_the_terms_that_they_never_split_on():
    def padded(x):
        return np.column_stack([np.zeros(len(x)), x])

    whole = fit_xgboost(padded(X), Y, seed=0, trees=5)
    used, narrow = whole.without_unused_terms()
    assert 0 not in used
    assert np.array_equal(narrow.score(padded(NEW)[:, used]), whole.score(padded(NEW)))


def test_the_svm_scores_as_scikit_learn_does():
    theirs = SVC(gamma=1 / X.var(axis=0).sum(), class_weight="balanced").fit(X, Y)
    assert fit_svm(X, Y).score(NEW) == pytest.approx(theirs.decision_function(NEW))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_perceptron_scores_as_scikit_learn_does():
    theirs = MLPClassifier((16,), solver="lbfgs", alpha=5, random_state=0).fit(X, Y)
    assert expit(fit_mlp(X, Y, seed=0).score(NEW)) == pytest.approx(theirs.predict_proba(NEW)[:, 1])


@pytest.mark.parametrize("terms", [5, 400])
def test_the_ridge_fit_matches_scikit_learn_on_tall_and_wide_tables(terms):
    x = np.column_stack([X, np.random.default_rng(1).normal(size=(150, terms - 5))])
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, Y)
    assert fit_logistic(x, Y) == pytest.approx([*theirs.intercept_, *theirs.coef_[0]], abs=1e-6)


def test_the_lasso_is_optimal_on_a_wide_table_with_copies_and_sums():
    x = np.column_stack([X, X, X[:, 1] - X[:, 3], np.random.default_rng(1).normal(size=(150, 300))])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    penalties = largest_penalty(x, Y) * np.geomspace(1, 0.01, 12)
    for penalty, fit in zip(penalties, lasso_path(x, Y, penalties), strict=True):
        pull, active = (Y - expit(fit.score(x))) @ x / len(x), fit.coefficients != 0
        assert np.abs(pull).max() <= penalty + 1e-6
        assert pull[active] == pytest.approx(penalty * np.sign(fit.coefficients[active]), abs=1e-6)
    assert active.sum() > 50


def scored(cases, slope):
    rng = np.random.default_rng(2)
    scores = rng.normal(0, 1.5, cases)
    return scores, rng.random(cases) < expit(slope * scores - 1)


def test_calibration_recovers_a_known_line():
    found = PlattScaling.fit(*scored(20_000, 0.5))
    assert (found.intercept, found.slope) == pytest.approx((-1, 0.5), abs=0.05)


def test_calibration_never_turns_the_order_round():
    scores, outcome = scored(300, -1)
    risk = PlattScaling.fit(scores, outcome).apply(scores)
    assert np.array_equal(np.argsort(risk), np.argsort(scores))
    assert risk == pytest.approx(outcome.mean(), abs=0.02)


def test_log_odds_are_recalibrated_on_evidence_and_not_for_one_wild_case():
    assert PlattScaling.fit_if_needed(*scored(300, 0.4)).slope < 0.6
    scores, outcome = scored(300, 1)
    scores[np.flatnonzero(~outcome)[0]] = 60
    assert PlattScaling.fit_if_needed(scores, outcome) == PlattScaling(0, 1)
