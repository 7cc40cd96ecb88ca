import numpy as np
import pytest

from tests.tasks.patches.cohorts import labelled
from thyroflow.tasks.patches.heads import KINDS, HeadSpec, MappedCases, _interpolated, fit_head
from thyroflow.tasks.patches.heat_maps import clusters_of, feature_names, map_features


def test_neighbours_on_one_picture_form_a_cluster():
    cells = np.array([(0, 0, 0), (0, 1, 1), (0, 3, 1), (1, 0, 0), (0, 3, 2)])
    assert list(clusters_of(cells)) == [0, 0, 1, 2, 1]


def test_the_features_of_a_heat_map():
    cells = np.array([(0, row, column) for row in range(4) for column in range(4)])
    colour, ri = np.full((4, 4), 0.1), np.full((4, 4), 0.2)
    colour[1:3, 1:3], ri[1] = 0.9, 0.6
    (found,) = map_features(cells, clusters_of(cells), {"colour": colour.ravel(), "ri": ri.ravel()})
    assert dict(zip(feature_names(["colour", "ri"]), found, strict=True)) == pytest.approx(
        {
            "colour_mean": 0.3,
            "colour_central_mean": 0.9,
            "colour_share": 4 / 16,
            "ri_mean": 0.3,
            "ri_central_mean": 0.4,
            "ri_share": 4 / 16,
            "share_both": 2 / 16,
            "share_either": 6 / 16,
            "share_one": 4 / 16,
        }
    )


def test_a_ring_of_patches_has_a_central_mean():
    cells = np.array([(0, r, c) for r in range(5) for c in range(5) if {r, c} & {0, 4}])
    found = map_features(cells, clusters_of(cells), {"ri": np.full(16, 0.7)})
    np.testing.assert_allclose(found, [[0.7, 0.7, 1]])


def test_interpolation_leaves_a_linear_function_as_it_is():
    points, slopes = np.random.default_rng(0).random((50, 9)), np.arange(9.0)
    np.testing.assert_allclose(_interpolated(lambda x: x @ slopes, points), points @ slopes)


def fitted(kind):
    rng = np.random.default_rng(0)
    maps = rng.random((90, 1, 1))
    cases = labelled([()] * 90, rng.normal(0.5, 0.12, 90) < maps.ravel())
    mapped = MappedCases(cases, np.arange(90)[None] % 3, list(maps))
    return fit_head(mapped, HeadSpec(kind, (0,), (), seed=0))[0], cases.data.take(np.array([0]))


@pytest.mark.parametrize("kind", KINDS)
def test_no_last_digit_of_a_network_moves_a_risk(kind):
    head, case = fitted(kind)
    sweep = np.linspace(0, 1, 1001)
    risks = head.risks(list(sweep[:, None, None]), case.take(np.zeros(1001, int)))
    assert risks[-200:].mean() - risks[:200].mean() > 0.5
    # At this slope, float32's 1e-6 moves a risk by under 1e-4.
    assert abs(np.diff(risks) / np.diff(sweep)).max() < 40


def test_a_slide_scores_the_mean_over_its_clusters():
    head, case = fitted("mlp")
    low, high, both = (
        1 / (1 + np.exp(-head.scores([np.array(clusters)], case)[0]))
        for clusters in ([[0.1]], [[0.9]], [[0.1], [0.9], [0.9]])
    )
    assert both == pytest.approx((low + 2 * high) / 3)
