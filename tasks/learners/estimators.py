"""Fitted functions from a prepared matrix to scores, kept as plain arrays.

scikit-learn and XGBoost fit them; only NumPy evaluates them. A score is a log odds or a margin
that still needs `PlattScaling`.
"""

import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.learners.trees import Boosted, Forest


@dataclass(frozen=True)
class Linear:
    intercept: float
    coefficients: Floats

    @classmethod
    def of(cls, beta: Floats) -> Self:
        """From the intercept followed by the coefficients."""
        return cls(float(beta[0]), beta[1:])

    def score(self, x: Floats) -> Floats:
        # Not a matrix product, whose last digit depends on how many cases share the call.
        total: Floats = np.multiply(x, self.coefficients, order="C").sum(axis=1)
        return self.intercept + total


@dataclass(frozen=True)
class Svm:
    vectors: Floats
    """(support vectors, terms)"""
    weights: Floats
    intercept: float
    gamma: float

    def score(self, x: Floats) -> Floats:
        """The margin. Case by case, so that none depends on the others in the call."""
        margins = np.empty(len(x))
        for row, case in enumerate(x):
            offsets = self.vectors - case
            kernel = np.exp(-self.gamma * np.einsum("ij,ij->i", offsets, offsets))
            margins[row] = (kernel * self.weights).sum()
        return margins + self.intercept


def fit_svm(x: Floats, outcome: Bools, *, cost: float = 1.0) -> Svm:
    """Both outcomes weigh the same, and gamma is one over the terms' summed variance."""
    from sklearn.svm import SVC

    gamma = 1 / (float(x.var(axis=0).sum()) or 1.0)
    fitted = SVC(C=cost, gamma=gamma, class_weight="balanced").fit(x, outcome)
    return Svm(fitted.support_vectors_, fitted.dual_coef_[0], float(fitted.intercept_[0]), gamma)


@dataclass(frozen=True)
class SvmSum:
    """One SVM on the first terms, plus one on the rest, which are an embedding."""

    first_vectors: Floats
    first_weights: Floats
    first_gamma: float
    vectors: Floats
    weights: Floats
    gamma: float
    intercept: float

    @classmethod
    def of(cls, first: Svm, second: Svm, shares: Floats) -> Self:
        a, b = shares.tolist()
        own = first.vectors, a * first.weights, first.gamma
        intercept = a * first.intercept + b * second.intercept
        return cls(*own, second.vectors, b * second.weights, second.gamma, intercept)

    @property
    def parts(self) -> tuple[Svm, Svm]:
        first = Svm(self.first_vectors, self.first_weights, self.intercept, self.first_gamma)
        return first, Svm(self.vectors, self.weights, 0.0, self.gamma)

    def score(self, x: Floats) -> Floats:
        (first, second), terms = self.parts, self.first_vectors.shape[1]
        return first.score(x[:, :terms]) + second.score(x[:, terms:])


@dataclass(frozen=True)
class Mlp:
    hidden_weights: Floats
    """(terms, units)"""
    hidden_bias: Floats
    weights: Floats
    intercept: float

    def score(self, x: Floats) -> Floats:
        """Log odds. Case by case, so that none depends on the others in the call."""
        hidden = (case @ self.hidden_weights + self.hidden_bias for case in np.ascontiguousarray(x))
        total: Floats = np.array([(np.maximum(h, 0) * self.weights).sum() for h in hidden])
        return total + self.intercept


def fit_mlp(x: Floats, outcome: Bools, *, seed: int, units: int = 16, decay: float = 5.0) -> Mlp:
    """Minimise the summed log loss plus decay × ½Σw², which takes the place of early stopping."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier((units,), solver="lbfgs", alpha=decay, max_iter=200, random_state=seed)
    with warnings.catch_warnings():
        # The kinks of the rectifier keep the gradient from vanishing long after the loss settles.
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(x, outcome)
    (first, second), (bias, intercept) = network.coefs_, network.intercepts_
    return Mlp(first, bias, second[:, 0].copy(), float(intercept[0]))


Estimator = Linear | Forest | Boosted | Svm | SvmSum | Mlp

_KINDS: dict[str, type[Estimator]] = {
    "linear": Linear,
    "forest": Forest,
    "boosted": Boosted,
    "svm": Svm,
    "svm-sum": SvmSum,
    "mlp": Mlp,
}


def save_estimator(estimator: Estimator, path: Path) -> None:
    """Write one `.npz` file: the kind, and an array for each field."""
    (kind,) = (name for name, known in _KINDS.items() if known is type(estimator))
    arrays = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    np.savez_compressed(path, allow_pickle=False, kind=kind, **arrays)


def load_estimator(path: Path) -> Estimator:
    with np.load(path, allow_pickle=False) as stored:
        kind = _KINDS[str(stored["kind"])]
        return kind(**{field.name: stored[field.name][()] for field in fields(kind)})
