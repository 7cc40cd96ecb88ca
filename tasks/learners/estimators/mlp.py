"""A perceptron with one hidden layer."""

import warnings
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats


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
