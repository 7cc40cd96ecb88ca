"""Step 2: half of the features, chosen by a genetic algorithm."""

from collections.abc import Callable

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints

SUBSETS = 50
GENERATIONS = 30
CROSSOVER = 0.9
MUTATION = 0.1


def mrmr_order(relevance: Floats, correlations: Floats) -> Ints:
    """Each feature's turn, from 0, in minimum-redundancy-maximum-relevance selection.

    Next comes the one whose correlation with the outcome most exceeds its mean correlation with
    those before it.
    """
    relevance, overlap = np.abs(relevance), np.abs(correlations)
    order, redundancy = np.empty(len(relevance), np.int64), np.zeros(len(relevance))
    for turn in range(len(relevance)):
        best = (relevance - redundancy / max(turn, 1)).argmax()
        order[best], relevance[best] = turn, -np.inf
        redundancy += overlap[best]
    return order


def fitness_of(x: Floats, outcome: Bools, draws: Floats, order: Ints) -> Callable[[Bools], Floats]:
    """From (subsets, features), each holding half of them, to each subset's fitness."""
    positive, negative = (np.average(x[own], 0, draws[own]) for own in (outcome, ~outcome))
    # A nearest-centroid classifier is right where these, summed over a subset, exceed zero.
    votes = (x - (positive + negative) / 2) * (positive - negative) * (2 * outcome[:, None] - 1)
    # Whole numbers add up exactly, in whatever order a worker's threads take them.
    votes = np.rint(votes * 2**24 / (np.abs(votes).sum(axis=1).max() * 2 + 1e-12)).astype(
        np.float32
    )
    half = _half(len(order))
    least, span = half * (half - 1) / 2, max(half * (len(order) - half), 1)

    def fitness(subsets: Bools) -> Floats:
        chosen = subsets.T.astype(np.float32)
        accuracy = draws @ (votes @ chosen > 0) / draws.sum()
        rank = (order.astype(np.float64) @ chosen - least) / span
        found: Floats = accuracy + 1 - rank / (1 + accuracy)
        return found

    return fitness


def evolve(fitness: Callable[[Bools], Floats], features: int, rng: np.random.Generator) -> Ints:
    """The fittest half found. Parents win tournaments of two, and the best subset lives on."""
    half, rows = _half(features), np.arange(SUBSETS)
    subsets = _highest(rng.random((SUBSETS, features)), half)
    scores = fitness(subsets)
    for _ in range(GENERATIONS if half < features else 0):
        first, second = rng.integers(SUBSETS, size=(2, 2, SUBSETS))
        mothers, fathers = subsets[np.where(scores[first] >= scores[second], first, second)]
        fathers = np.where(rng.random((SUBSETS, 1)) < CROSSOVER, fathers, mothers)
        # A child has what both parents have, and fills up from what either has.
        children = _highest(rng.random(subsets.shape) + mothers + fathers, half)
        for row in rows[rng.random(SUBSETS) < MUTATION]:
            held, lacked = np.flatnonzero(children[row]), np.flatnonzero(~children[row])
            children[row, held[rng.integers(half)]] = False
            children[row, lacked[rng.integers(features - half)]] = True
        children[0] = subsets[scores.argmax()]
        subsets, scores = children, fitness(children)
    return np.flatnonzero(subsets[scores.argmax()])


def _half(features: int) -> int:
    return (features + 1) // 2


def _highest(keys: Floats, count: int) -> Bools:
    chosen: Bools = keys >= np.partition(keys, -count, axis=1)[:, [-count]]
    return chosen
