"""Random forests and boosted trees, as one table of nodes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.regression import logit
from thyroflow.tasks.learners.folds import bootstrap


class _Tree(NamedTuple):
    """Arrays by node. A leaf's `left` is negative."""

    term: NDArray[Any]
    threshold: NDArray[Any]
    left: NDArray[Any]
    right: NDArray[Any]
    value: NDArray[Any]


@dataclass(frozen=True)
class _Trees:
    """A case goes left where its term, as float32, is at most the threshold."""

    roots: Ints
    term: Ints
    threshold: Floats
    left: Ints
    right: Ints
    """A leaf is both of its own children, and its term is −1."""
    value: Floats

    @classmethod
    def join(cls, trees: Sequence[_Tree]) -> Self:
        sizes = [len(tree.left) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        term, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
        offset, leaf, itself = np.repeat(roots, sizes), left < 0, np.arange(len(left))
        return cls(
            roots,
            np.where(leaf, -1, term),
            np.where(leaf, 0, threshold).astype(np.float64),
            np.where(leaf, itself, left + offset),
            np.where(leaf, itself, right + offset),
            np.where(leaf, value, 0).astype(np.float64),
        )

    def without_unused_terms(self) -> tuple[Ints, Self]:
        """The terms that some node splits on, and the same trees over just those."""
        used = np.unique(self.term[self.term >= 0])
        return used, replace(self, term=np.where(self.term < 0, -1, used.searchsorted(self.term)))

    def leaves(self, x: Floats) -> Floats:
        """(cases, trees)"""
        x32, cases = x.astype(np.float32), np.arange(len(x))[:, None]
        node = np.tile(self.roots, (len(x), 1))
        while ((term := self.term[node]) >= 0).any():
            goes_left = x32[cases, term] <= self.threshold[node]
            node = np.where(goes_left, self.left[node], self.right[node])
        return self.value[node]


class Forest(_Trees):
    def score(self, x: Floats) -> Floats:
        """The log odds of the mean vote, which is no finer than one tree in all."""
        return logit(self.leaves(x).mean(axis=1), limit=1 / (len(self.roots) + 2))


class Boosted(_Trees):
    def score(self, x: Floats) -> Floats:
        log_odds: Floats = self.leaves(x).sum(axis=1)
        return log_odds


def fit_forest(
    x: Floats, outcome: Bools, patients: Ints, *, seed: int, trees: int = 300, min_leaf: int = 3
) -> Forest:
    """Grown tree by tree, because scikit-learn's forest would draw cases and not patients."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(seed)
    # On 0 and 1, squared error splits as Gini's impurity does, and skips the checks of classes.
    grower = DecisionTreeRegressor(
        max_features="sqrt", min_samples_leaf=min_leaf, random_state=np.random.RandomState(seed)
    )
    x32, y = np.asfortranarray(x, dtype=np.float32), outcome.astype(np.float64)
    grown = []
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for _ in range(trees):
            draws = np.bincount(bootstrap(outcome, patients, rng), minlength=len(y))
            tree = grower.fit(x32, y, draws.astype(np.float64), check_input=False).tree_
            children = tree.children_left, tree.children_right
            grown.append(_Tree(tree.feature, tree.threshold, *children, tree.value[:, 0, 0]))
    return Forest.join(grown)


def fit_xgboost(
    x: Floats, outcome: Bools, *, seed: int, trees: int = 200, depth: int = 3, rate: float = 0.05
) -> Boosted:
    import xgboost

    settings = {
        "objective": "binary:logistic",
        "base_score": 0.5,
        "max_depth": depth,
        "eta": rate,
        "colsample_bynode": 0.5,
        "max_bin": 64,
        "nthread": 1,
        "seed": seed,
    }
    booster = xgboost.train(settings, xgboost.DMatrix(x, outcome, nthread=1), trees)
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    grown = []
    for tree in stored["trees"]:
        # A node's condition is its threshold, or its value if it is a leaf. XGBoost goes left
        # strictly below the threshold.
        conditions = np.array(tree["split_conditions"], dtype=np.float32)
        below = np.nextafter(conditions, np.float32(-np.inf))
        children = np.array(tree["left_children"]), np.array(tree["right_children"])
        grown.append(_Tree(np.array(tree["split_indices"]), below, *children, conditions))
    return Boosted.join(grown)
