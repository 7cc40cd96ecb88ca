"""Each step of selection against SciPy, scikit-learn or a plain search."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.linear_model import orthogonal_mp
from sklearn.neighbors import NearestCentroid

from thyroflow.tasks.learners.consensus.genetic import evolve, fitness_of, mrmr_order
from thyroflow.tasks.learners.consensus.omp import sparse_weights
from thyroflow.tasks.learners.consensus.selection import RankSum

OUTCOME = np.arange(80) % 3 == 0
DRAWS = np.random.default_rng(0).poisson(1, 80).astype(float)
ROWS = np.repeat(np.arange(80), DRAWS.astype(int))


def correlations(y, x):
    table = np.corrcoef(y, x, rowvar=False)
    return table[0, 1:], table[1:, 1:]


def test_rank_sum_p_values_are_scipy_s_on_the_drawn_cases():
    x = np.random.default_rng(1).normal(size=(80, 5)) + 0.5 * OUTCOME[:, None]
    x[:, 1], x[:, 2] = x[:, 1].round(), x[:, 2] > 0
    drawn, y = x[ROWS], OUTCOME[ROWS]
    expected = mannwhitneyu(drawn[y], drawn[~y], use_continuity=False, method="asymptotic").pvalue
    found = RankSum(np.column_stack([x, DRAWS > 0]), OUTCOME).p_values(DRAWS)
    assert found == pytest.approx([*expected, 1])


def test_mrmr_puts_a_copy_behind_a_weaker_feature_that_is_new():
    overlap = np.array([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1.0]])
    assert mrmr_order(np.array([0.6, -0.59, 0.2]), overlap).tolist() == [0, 2, 1]


def test_fitness_follows_the_formula_with_scikit_learn_s_nearest_centroid():
    x = np.random.default_rng(2).normal(size=(80, 6)) + 0.5 * OUTCOME[:, None]
    order = np.array([3, 0, 5, 1, 4, 2])
    for chosen in map(list, combinations(range(6), 3)):
        drawn, y = x[ROWS][:, chosen], OUTCOME[ROWS]
        accuracy = NearestCentroid().fit(drawn, y).score(drawn, y)
        rank = (order[chosen].sum() - 3) / (12 - 3)
        (found,) = fitness_of(x, OUTCOME, DRAWS, order)(np.isin(np.arange(6), chosen)[None])
        assert found == pytest.approx(accuracy + 1 - rank / (1 + accuracy))


def test_evolution_keeps_half_and_finds_the_best_half():
    worth, sizes = np.random.default_rng(3).permutation(21), set()

    def fitness(subsets):
        sizes.update(subsets.sum(axis=1))
        return subsets @ worth

    assert sorted(worth[evolve(fitness, 21, np.random.default_rng(0))]) == list(range(10, 21))
    assert sizes == {11}


def test_the_sparse_fit_is_orthogonal_matching_pursuit():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(400, 40)) + rng.normal(size=(400, 1))
    y = x[:, :6] @ [1, -1, 0.8, -0.6, 0.5, 0.4] + rng.normal(size=400)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()
    found = sparse_weights(*correlations(y, x))
    assert found[:6].all()
    assert np.count_nonzero(found) < 10
    expected = orthogonal_mp(x / 20, y / 20, n_nonzero_coefs=np.count_nonzero(found))
    assert found == pytest.approx(expected)


def test_the_sparse_fit_passes_over_copies_and_stops_at_75():
    relevance, overlap = np.full(200, 0.09), np.kron(np.eye(100), np.ones((2, 2)))
    weights = sparse_weights(relevance, overlap).reshape(100, 2)
    assert np.count_nonzero(weights) == np.count_nonzero(weights.any(axis=1)) == 75
