"""The LASSO path of logistic regression, with glmnet's objective and scale of λ.

Radiomics features are so collinear that coordinate descent crawls. Few are ever non-zero, so
each Newton step is solved exactly on those few.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.regression import expit, log_loss, logit, with_ones
from thyroflow.tasks.learners.estimators import Linear

_TOLERANCE = 1e-8
_NEWCOMERS = 20
"""How many more terms a Newton step may consider. Later steps take up the rest."""


def largest_penalty(x: Floats, outcome: Bools) -> float:
    """The smallest λ at which every coefficient is zero."""
    pull = (outcome - outcome.mean()) @ x / len(x)
    return float(np.abs(pull).max(initial=0))


def lasso_path(x: Floats, outcome: Bools, penalties: Iterable[float]) -> Iterator[Linear]:
    """For each λ, falling, minimise the mean log loss plus λ Σ|β|.

    `x` is taken as prepared. Standardising its indicators too would all but free a rare category
    from the penalty.
    """
    centre = x.mean(axis=0)
    rows = np.ascontiguousarray(with_ones(x - centre).T)
    y = outcome.astype(np.float64)
    beta = np.zeros(len(rows))
    beta[0] = logit(y.mean())
    for penalty in penalties:
        _minimise(rows, y, beta, penalty)
        coefficients = beta[1:].copy()
        yield Linear(float(beta[0] - coefficients @ centre), coefficients)


def _minimise(rows: Floats, y: Floats, beta: Floats, penalty: float) -> None:
    """Proximal Newton from `beta`, in place. `rows` is (intercept and terms, cases)."""

    def objective(log_odds: Floats, weights: Floats) -> float:
        return log_loss(log_odds, y) / len(y) + penalty * float(np.abs(weights[1:]).sum())

    log_odds = beta[beta != 0] @ rows[beta != 0]
    for _ in range(100):
        risk = expit(log_odds)
        pull = rows @ (y - risk) / len(y)
        excess = np.where(beta == 0, np.abs(pull) - penalty, np.abs(pull - penalty * np.sign(beta)))
        excess[0] = abs(pull[0])
        if excess.max() < 10 * _TOLERANCE:
            return
        considered = beta != 0
        outside = np.flatnonzero(~considered & (excess > 0))
        considered[outside[np.argsort(-excess[outside], kind="stable")[:_NEWCOMERS]]] = True
        considered[0] = True

        own, start = rows[considered], beta[considered]
        weighted = own * np.sqrt(risk * (1 - risk) / len(y))
        curvature = weighted @ weighted.T
        # Some features are sums of others, which would leave the equations without a solution.
        curvature.flat[:: len(own) + 1] += 1e-10
        change = _quadratic(curvature, pull[considered] + curvature @ start, start, penalty) - start
        shift, before = change @ own, objective(log_odds, start)
        for length in 0.5 ** np.arange(20):
            if objective(log_odds + length * shift, start + length * change) <= before + 1e-14:
                break
        beta[considered] = start + length * change
        log_odds = log_odds + length * shift


def _quadratic(curvature: Floats, linear: Floats, start: Floats, penalty: float) -> Floats:
    """Minimise ½β'Cβ − l'β + λ Σ|β| by active sets. The first β is free of the penalty."""
    beta, signs = start.copy(), np.sign(start)
    signs[0] = 0
    for _ in range(10 * len(beta)):
        active = np.concatenate([[0], np.flatnonzero(signs)])
        target = np.linalg.solve(
            curvature[active][:, active], linear[active] - penalty * signs[active]
        )
        crossing = np.flatnonzero(target * signs[active] < 0)
        if len(crossing):
            # Walk towards the target until the first coefficient reaches zero, and drop it.
            now = beta[active]
            reach = now[crossing] / (now[crossing] - target[crossing])
            beta[active] = now + reach.min() * (target - now)
            leaving = active[crossing[reach.argmin()]]
            beta[leaving] = signs[leaving] = 0
            continue
        beta[active] = target
        pull = linear - curvature @ beta
        pull[active] = 0
        entering = np.abs(pull).argmax()
        if abs(pull[entering]) <= penalty + _TOLERANCE:
            break
        signs[entering] = np.sign(pull[entering])
    return beta
