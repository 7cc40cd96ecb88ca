"""The three steps in each bootstrap, and the tally of what survives them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.learners.consensus.genetic import evolve, fitness_of, mrmr_order
from thyroflow.tasks.learners.consensus.omp import sparse_weights
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.folds import bootstrap
from thyroflow.tasks.learners.preparation import Prepared
from thyroflow.tasks.learners.screening import SIGNIFICANT

STEPS = ("rank-sum test", "genetic algorithm", "sparse fit")
_DECIMALS = 8
"""Correlations are rounded, so that twin features tie in the same way on every worker."""


@dataclass(frozen=True)
class Tally:
    """Over the terms of the whole design."""

    bootstraps: int
    survivals: Ints
    """(STEPS, terms): in how many bootstraps each was still there after that step."""
    weights: Floats
    """(terms,): the summed size of its weights in the sparse fits."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.bootstraps + other.bootstraps,
            self.survivals + other.survivals,
            self.weights + other.weights,
        )

    def ranking(self, steps: int = len(STEPS)) -> Ints:
        """The terms that ever passed the first step, by how often they survived `steps` steps.

        Ties go by weight and then by the earlier steps, so that a small table, of which each
        bootstrap may keep only half, is still ranked to its end.
        """
        keys = [*self.survivals[:steps]]
        if steps == len(STEPS):
            keys.insert(-1, self.weights.round(_DECIMALS // 2))
        order = np.lexsort(-np.array(keys, np.float64))
        ranked: Ints = order[self.survivals[0, order] > 0]
        return ranked


def tally_bootstraps(design: Design, prepared: Prepared, seeds: list[list[int]]) -> Tally:
    """One bootstrap of the design's patients for each seed."""
    survivals = np.zeros((len(STEPS), len(design.terms)), np.int64)
    weights = np.zeros(len(design.terms))
    rank_sum = RankSum(prepared.x, design.outcome)
    for seed in seeds if len(prepared.positions) else ():
        rng = np.random.default_rng(seed)
        rows = bootstrap(design.outcome, design.patients, rng)
        draws = np.bincount(rows, minlength=len(design.outcome)).astype(np.float64)
        screened = np.flatnonzero(rank_sum.p_values(draws) < SIGNIFICANT)
        if not len(screened):
            continue
        drawn = draws > 0
        x = prepared.x[np.ix_(drawn, screened)]
        half, fitted = _halve_and_fit(x, design.outcome[drawn], draws[drawn], rng)
        for step, kept in enumerate((screened, screened[half], screened[half][fitted != 0])):
            survivals[step, prepared.positions[kept]] += 1
        weights[prepared.positions[screened[half]]] += np.abs(fitted)
    return Tally(len(seeds), survivals, weights)


def _halve_and_fit(
    x: Floats, outcome: Bools, draws: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The half of the columns that step 2 keeps, and their weights in step 3."""
    share = draws / draws.sum()
    both = np.column_stack([outcome, x])
    both -= np.einsum("i,ij->j", share, both)
    both /= np.sqrt(np.einsum("i,ij,ij->j", share, both, both))
    weighted = both * np.sqrt(share)[:, None]
    table = (weighted.T @ weighted).round(_DECIMALS)
    relevance, correlations = table[0, 1:], table[1:, 1:]
    fitness = fitness_of(both[:, 1:], outcome, draws, mrmr_order(relevance, correlations))
    half = evolve(fitness, len(relevance), rng)
    return half, sparse_weights(relevance[half], correlations[np.ix_(half, half)])


class RankSum:
    """Wilcoxon's test of every feature. It sorts once, as a bootstrap only changes the weights."""

    def __init__(self, x: Floats, outcome: Bools) -> None:
        self.outcome = outcome
        self.order = np.argsort(x.T, axis=1)
        ordered = np.take_along_axis(x.T, self.order, axis=1)
        # Where each run of tied values starts, in all the features laid end to end.
        starts = np.ones(ordered.shape, bool)
        starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        self.runs = starts.cumsum() - 1
        self.feature = np.flatnonzero(starts) // len(x)

    def p_values(self, draws: Floats) -> Floats:
        """Two-sided, by the normal approximation with ties. `draws` counts each case's copies."""
        from scipy.special import ndtr

        total, positives = draws.sum(), draws[self.outcome].sum()
        tied = np.bincount(self.runs, draws[self.order].ravel())
        tied_positives = np.bincount(self.runs, (draws * self.outcome)[self.order].ravel())
        from_middle = tied.cumsum() - (self.feature + 0.5) * total - tied / 2
        statistic = np.bincount(self.feature, tied_positives * from_middle)
        variance = np.bincount(self.feature, tied * from_middle**2)
        variance *= positives * (total - positives) / (total * (total - 1))
        z = np.divide(statistic, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)
        p: Floats = 2 * ndtr(-np.abs(z))
        return p
