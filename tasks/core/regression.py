"""Logistic regression by Newton's method.

It is written here because it runs thousands of times on small matrices, where a library's
import and checks cost more than the fits.
"""

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats

UNPENALISED = 1e-6
"""A ridge that changes no printed digit, yet keeps separated or collinear fits finite."""


def expit(log_odds: Floats) -> Floats:
    risk: Floats = np.exp(-np.logaddexp(0, -log_odds))
    return risk


def logit(risk: Floats | float, limit: float = 1e-6) -> Floats:
    """Log odds, with risks held `limit` away from 0 and 1."""
    held = np.clip(risk, limit, 1 - limit)
    log_odds: Floats = np.log(held / (1 - held))
    return log_odds


def log_loss(log_odds: Floats, outcome: Bools | Floats) -> float:
    """The negative log-likelihood, summed over cases."""
    return float((np.logaddexp(0, log_odds) - outcome * log_odds).sum())


def with_ones(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])


def fit_logistic(x: Floats, outcome: Bools | Floats, ridge: float = 1.0) -> Floats:
    """The intercept, then the coefficients, that minimise the log loss plus ridge × ½Σβ²."""
    cases, terms = x.shape
    y = outcome.astype(np.float64)
    step = _WideStep(x, ridge) if terms > cases else _TallStep(x, ridge)
    beta = np.zeros(terms + 1)
    beta[0] = logit(y.mean())
    log_odds = np.full(cases, beta[0])
    loss = log_loss(log_odds, y)
    for _ in range(100):
        risk = expit(log_odds)
        residual = y - risk
        downhill = np.concatenate([[residual.sum()], residual @ x - ridge * beta[1:]])
        change = step(np.maximum(risk * (1 - risk), 1e-12), downhill)
        if change @ downhill < 1e-10:
            return beta + change
        shift = change[0] + x @ change[1:]
        for length in 0.5 ** np.arange(30):
            trial = beta + length * change
            lower = log_loss(log_odds + length * shift, y) + ridge * (trial[1:] @ trial[1:]) / 2
            if lower <= loss:
                break
        beta, log_odds, loss = trial, log_odds + length * shift, lower
    return beta


def fit_rising(x: Floats, outcome: Bools, rising: Bools) -> Floats:
    """`fit_logistic`, with 0 for any term marked `rising` whose coefficient would be negative."""
    beta = fit_logistic(x, outcome)
    if (falling := rising & (beta[1:] < 0)).any():
        worst = np.arange(len(rising)) == np.where(falling, beta[1:], 0).argmin()
        return fit_rising(np.where(worst, 0, x), outcome, rising & ~worst)
    return beta


class _TallStep:
    def __init__(self, x: Floats, ridge: float) -> None:
        self.x = with_ones(x)
        self.penalty = np.diag([0.0] + [ridge] * x.shape[1])

    def __call__(self, weights: Floats, downhill: Floats) -> Floats:
        weighted = self.x * np.sqrt(weights)[:, None]
        return np.linalg.solve(weighted.T @ weighted + self.penalty, downhill).astype(np.float64)


class _WideStep:
    """The same step through Woodbury's identity, with one equation per case and not per term."""

    def __init__(self, x: Floats, ridge: float) -> None:
        self.x, self.ridge, self.kernel = x, ridge, x @ x.T / ridge

    def __call__(self, weights: Floats, downhill: Floats) -> Floats:
        from scipy.linalg import cho_factor, cho_solve

        system = self.kernel.copy()
        system.flat[:: len(weights) + 1] += 1 / weights
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        sides = with_ones(self.x @ downhill[1:] / self.ridge)
        ones, pull = cho_solve(factor, sides, check_finite=False).T
        intercept = (downhill[0] - pull.sum()) / ones.sum()
        slopes = (downhill[1:] - (pull + intercept * ones) @ self.x) / self.ridge
        return np.concatenate([[intercept], slopes])
