"""From the features of a case's heat maps, and its covariates, to its risk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints, Labelled
from thyroflow.tasks.core.regression import expit, logit
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import Estimator, fit_mlp, fit_svm
from thyroflow.tasks.learners.folds import join_folds, splits
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.trees import fit_forest, fit_xgboost

Kind = Literal["xgboost", "forest", "svm", "mlp"]
KINDS: tuple[Kind, ...] = ("xgboost", "forest", "svm", "mlp")

_MOST_CLUSTERS = 20
"""Per case that a head learns from, or a few large slides would outvote the other cases."""
_LATTICE = 0.02


@dataclass(frozen=True)
class Head:
    features: tuple[int, ...]
    """Which of the heat maps' features it reads."""
    preparation: Preparation
    """Of its covariates and nuclear measurements, if it has any."""
    estimator: Estimator
    calibration: PlattScaling

    def scores(self, maps: Sequence[Floats], data: Dataset) -> Floats:
        """Per case, from its (clusters, features): the log odds of the mean over its clusters."""
        scores = np.empty(len(maps))
        for case, covariates in enumerate(self.preparation.apply(data)):
            of_case = partial(self._case_scores, maps[case][:, self.features])
            (scores[case],) = self.preparation.rising(of_case, covariates[None])
        return scores

    def _case_scores(self, features: Floats, covariates: Floats) -> Floats:
        """One for each row of `covariates`."""
        clusters = [_interpolated(partial(self._score, row), features) for row in covariates]
        return logit(expit(np.array(clusters)).mean(axis=1))

    def _score(self, covariates: Floats, features: Floats) -> Floats:
        return self.estimator.score(_inputs(features, covariates))

    def risks(self, maps: Sequence[Floats], data: Dataset) -> Floats:
        return self.calibration.apply(self.scores(maps, data))


@dataclass(frozen=True)
class HeadSpec:
    kind: Kind
    features: tuple[int, ...]
    columns: tuple[str, ...]
    """Covariates, and measurements of the nuclei."""
    seed: int


@dataclass(frozen=True)
class MappedCases:
    """The training cases, each mapped by the network that did not see its patient."""

    training: Labelled
    folds: Ints
    maps: Sequence[Floats]
    """(clusters, features) for each case."""


def fit_head(mapped: MappedCases, spec: HeadSpec) -> tuple[Head, Floats]:
    """The head of all cases, and each case's risk from a head that did not see its fold."""
    training = mapped.training
    held_out = [
        _fit(mapped, spec, rows).scores([mapped.maps[c] for c in rest], training.data.take(rest))
        for rows, rest in splits(mapped.folds)
    ]
    (scores,) = join_folds(mapped.folds, held_out)
    calibration = PlattScaling.fit(scores, training.outcome)
    head = _fit(mapped, spec, np.arange(len(training)))
    return replace(head, calibration=calibration), calibration.apply(scores)


def _fit(mapped: MappedCases, spec: HeadSpec, rows: Ints) -> Head:
    training, seed = mapped.training.take(rows), spec.seed
    preparation = Preparation.fit(training, spec.columns)
    rng = np.random.default_rng(seed)
    blocks = [
        _inputs(rng.permutation(mapped.maps[case])[:_MOST_CLUSTERS, spec.features], covariates)
        for case, covariates in zip(rows, preparation.apply(training.data), strict=True)
    ]
    cases = np.repeat(np.arange(len(rows)), [len(block) for block in blocks])
    x, outcome = np.vstack(blocks), training.outcome[cases]
    fits: dict[Kind, Callable[[], Estimator]] = {
        "xgboost": lambda: fit_xgboost(x, outcome, seed=seed, trees=200, depth=6),
        "forest": lambda: fit_forest(x, outcome, training.patients[cases], seed=seed),
        "svm": lambda: fit_svm(x, outcome),
        "mlp": lambda: fit_mlp(x, outcome, seed=seed),
    }
    return Head(spec.features, preparation, fits[spec.kind](), PlattScaling())


def _inputs(features: Floats, covariates: Floats) -> Floats:
    """Features from 0 to 1 are spread about as widely as the standardised covariates."""
    return np.hstack([4 * (features - 0.5), np.tile(covariates, (len(features), 1))])


def _interpolated(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """`function` at the lattice nodes around each point, joined linearly (Kuhn's simplices).

    Trees jump at their thresholds, and a network's last digits differ between batches and
    between processors. Without this, those digits would now and then move a risk visibly.
    """
    count, axes = points.shape
    corner, inside = np.divmod(points / _LATTICE, 1)
    order = np.argsort(-inside, axis=1)
    steps = np.argsort(order, axis=1)[:, None, :] < np.arange(axes + 1)[:, None]
    weights = -np.diff(np.take_along_axis(inside, order, axis=1), axis=1, prepend=1, append=0)
    values = function(((corner[:, None, :] + steps) * _LATTICE).reshape(-1, axes))
    return np.asarray((values.reshape(count, axes + 1) * weights).sum(axis=1))
