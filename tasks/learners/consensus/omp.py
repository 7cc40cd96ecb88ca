"""Step 3: a sparse least-squares fit of the outcome, by orthogonal matching pursuit."""

import numpy as np

from thyroflow.tasks.core.dataset import Floats

MAX_FEATURES = 75
TOLERANCE = 0.004
_COLLINEAR = 1e-6


def sparse_weights(relevance: Floats, correlations: Floats) -> Floats:
    """Standardised weights, 0 for a feature left out, from correlations with outcome and features.

    It stops when the next feature would explain under `TOLERANCE` of the outcome's variance.
    scikit-learn's cannot stop on that, and gives up at the first collinear feature.
    """
    from scipy.linalg import solve_triangular

    # Row k holds every feature's part along the kth orthogonal direction.
    parts = np.zeros((MAX_FEATURES, len(relevance)))
    left, unexplained = relevance.copy(), np.ones(len(relevance))
    chosen: list[int] = []
    explained: list[float] = []
    for k in range(MAX_FEATURES):
        best = int(np.where(unexplained > _COLLINEAR, np.abs(left), -1).argmax())
        if unexplained[best] <= _COLLINEAR or (
            k and left[best] ** 2 < TOLERANCE * unexplained[best]
        ):
            break
        norm = np.sqrt(unexplained[best])
        parts[k] = (correlations[best] - (parts[:k] * parts[:k, [best]]).sum(axis=0)) / norm
        chosen.append(best)
        explained.append(left[best] / norm)
        left -= explained[-1] * parts[k]
        unexplained -= parts[k] ** 2
    weights = np.zeros(len(relevance))
    weights[chosen] = solve_triangular(parts[: len(chosen), chosen], explained)
    return weights
