"""The compiled passes against SciPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from thyroflow.tasks.ultrasound.filters import sample, signed_distance, smoothed
from thyroflow.tasks.ultrasound.geometry import smallest_rectangle
from thyroflow.tasks.ultrasound.local_statistics import _windows

PLANE = np.random.default_rng(0).integers(0, 256, (13, 40)).astype(np.float32)


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_a_wavelet_step_is_a_spline_with_holes(level):
    taps = np.zeros(2 ** (level + 1) + 1)
    taps[:: 2 ** (level - 1)] = np.array([1, 4, 6, 4, 1]) / 16
    expected = ndimage.correlate1d(ndimage.correlate1d(PLANE, taps, 0), taps, 1)
    assert smoothed(PLANE, level) == pytest.approx(expected, abs=1e-3)


def test_distances_are_close_to_the_exact_ones():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 90)), 9) > 0.01
    exact = ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)
    found = signed_distance(mask)
    assert np.array_equal(found < 0, mask)
    assert (np.abs(found - (exact - np.sign(exact) / 2)) <= 0.083 * np.abs(exact) + 0.6).all()


def test_samples_are_bilinear_and_blank_off_the_plane():
    y, x = np.random.default_rng(0).uniform(0, 12, (2, 3, 5))
    usable = np.ones(PLANE.shape, bool)
    expected = ndimage.map_coordinates(PLANE, [y, x], order=1)
    assert sample(PLANE, usable, y, x) == pytest.approx(expected, abs=1e-3)
    assert np.isnan(sample(PLANE, usable, y + 13, x)).all()
    assert np.isnan(sample(PLANE, ~usable, y, x)).all()


def test_local_statistics_are_those_of_the_window_s_co_occurrence_matrix():
    pairs = graycomatrix(PLANE[3:8, 8:13].astype(np.uint8), [1], [0, np.pi / 2], symmetric=True)
    pairs = pairs.sum(axis=3, keepdims=True)
    contrast, variance, dissimilarity, correlation = (
        graycoprops(pairs, name).item()
        for name in ("contrast", "variance", "dissimilarity", "correlation")
    )
    expected = [contrast, correlation * variance, dissimilarity, correlation]
    assert _windows(PLANE, np.array([[5, 10]]))[:, 0] == pytest.approx(expected)


def test_the_smallest_rectangle_turns_with_the_points():
    corners = np.array([[0, 0], [0, 5], [2, 5], [2, 1], [1, 0.0]])
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert smallest_rectangle(corners @ turn) == pytest.approx(10)
