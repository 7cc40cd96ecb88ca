"""A support vector machine with a radial kernel."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats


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
