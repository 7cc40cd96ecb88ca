"""What must hold for any region, and the kernels against plain NumPy, SciPy and PyWavelets."""

import math
from itertools import product

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes, mesh_surface_area

from tests.tasks.radiomics.arrays import region_features
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.radiomics.kernels.spline import interpolate
from thyroflow.tasks.radiomics.names import SHAPE
from thyroflow.tasks.radiomics.shape import shape_features
from thyroflow.tasks.radiomics.wavelet import wavelet_bands


@st.composite
def regions(draw, min_dims=2):
    shape = draw(
        array_shapes(min_dims=min_dims, max_dims=3, max_side=8).filter(lambda s: math.prod(s) > 3)
    )
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    noise = rng.normal(0, draw(st.sampled_from([10, 100, 3000])), shape).round()
    # Hypothesis favours runs of equal values, which noise lacks.
    image = draw(st.just(noise) | arrays(np.int16, shape, elements=st.integers(-100, 100)))
    mask = rng.random(shape) < draw(st.floats(0.2, 1))
    mask.flat[rng.choice(mask.size, 3, replace=False)] = True
    return image.astype(float), mask


def same(features):
    return pytest.approx(features, rel=1e-7, abs=1e-7, nan_ok=True)


@given(regions(), st.data())
def test_flipping_and_turning_change_nothing(region, data):
    axes = range(region[0].ndim)
    order, flips = (
        data.draw(st.permutations(axes)),
        tuple(data.draw(st.sets(st.sampled_from(axes)))),
    )
    turned = (np.flip(array.transpose(order), flips) for array in region)
    assert region_features(*turned) == same(region_features(*region))


@given(regions())
def test_what_lies_outside_the_mask_changes_nothing(region):
    image, mask = region
    wider = np.pad(np.where(mask, image, np.nan), 2, constant_values=9e9), np.pad(mask, 2)
    assert region_features(*wider) == same(region_features(image, mask))


@given(regions(), st.integers(-40, 40))
def test_texture_ignores_a_shift_by_whole_bins_and_the_unit(region, bins):
    image, mask = region
    before = region_features(image, mask)
    after = region_features(4 * (image + 25 * bins), mask, bin_width=100)
    texture = [name for name in before if not name.startswith("firstorder")]
    assert [after[name] for name in texture] == same([before[name] for name in texture])


@given(regions(), st.sampled_from([None, 2, 64]))
def test_values_stay_in_their_ranges(region, bin_count):
    found = region_features(*region, bin_count=bin_count)
    assert not np.isinf(list(found.values())).any()
    for name, value in found.items():
        if name.endswith(("Normalized", "Percentage", "MCC", "Imc2", "Idm", "JointEnergy")):
            assert math.isnan(value) or 0 <= value <= 1 + 1e-12, name
        if name.endswith(("Entropy", "Variance")):
            assert math.isnan(value) or value >= -1e-12, name


def decomposed_mcc(levels):
    """From the full spectrum of each direction's matrix; level 0 is outside the region."""
    found = []
    padded = np.pad(levels, 1)
    for way in product((-1, 0, 1), repeat=levels.ndim):
        matrix = np.zeros((levels.max() + 1,) * 2)
        np.add.at(matrix, (padded, np.roll(padded, way, range(levels.ndim))), 1)
        matrix = (matrix + matrix.T)[1:, 1:]
        sums = matrix.sum(axis=0)
        if way > (0,) * levels.ndim and sums.any():
            kept = sums > 0
            scaled = matrix[kept][:, kept] / np.sqrt(np.outer(sums[kept], sums[kept]))
            found.append(sorted([0, *np.abs(np.linalg.eigvalsh(scaled))])[-2])
    return np.mean(found) if found else math.nan


@given(regions())
def test_mcc_is_the_second_eigenvalue(region):
    image, mask = region
    levels = np.zeros(mask.shape, int)
    levels[mask] = np.unique(image[mask] // 25, return_inverse=True)[1] + 1
    if levels.max() > 1:
        assert region_features(image, mask)["glcm_MCC"] == same(decomposed_mcc(levels))


def test_mcc_of_a_ramp_whose_eigenvalues_crowd_together():
    levels = 1 + np.add.outer(np.arange(200), np.arange(200))
    found = region_features(levels, levels > 0, bin_width=1)["glcm_MCC"]
    assert found == pytest.approx(decomposed_mcc(levels), rel=1e-7)


@given(regions())
def test_zones_are_the_connected_parts_of_each_level(region):
    image, mask = region
    zones = []
    for level in np.unique(image[mask] // 25):
        labels, _ = ndimage.label(mask & (image // 25 == level), np.ones((3,) * mask.ndim))
        zones += list(np.bincount(labels.ravel())[1:])
    found = region_features(image, mask)
    assert found["glszm_ZonePercentage"] == same(len(zones) / mask.sum())
    assert found["glszm_ZoneVariance"] == same(np.var(zones))


def test_voxels_that_never_touch_have_no_co_occurrence():
    image = np.arange(25.0).reshape(5, 5) * 10
    found = region_features(image, np.isin(image, (0, 20, 140, 210)))
    assert all(math.isnan(value) == name.startswith("glcm") for name, value in found.items())


@pytest.mark.parametrize("most", [25.0 * 4096, 1e300])
def test_a_huge_range_is_refused(most):
    with pytest.raises(CaseError, match="grey levels of width 25, and the limit is 4,096"):
        region_features(np.array([[0, 1], [2, most]]), np.ones((2, 2), bool))


def test_a_huge_region_is_refused():
    mask = np.ones((1500, 1500), bool)
    with pytest.raises(CaseError, match=r"2,250,000 voxels .* the limit is 2,000,000"):
        region_features(mask, mask)


@given(regions(min_dims=3), st.tuples(*[st.floats(0.3, 5)] * 3))
def test_diameters_are_those_of_the_whole_mesh(region, spacing):
    _, mask = region
    found = dict(zip(SHAPE, shape_features(mask, spacing), strict=True))
    points, *_ = marching_cubes(np.pad(mask, 1), 0.5, method="lorensen")
    points = points.astype(float) * spacing
    assert found["Maximum3DDiameter"] == same(pdist(points).max())
    for axis, plane in enumerate(("Slice", "Column", "Row")):
        level = pdist(points[:, [axis]]) == 0
        assert found[f"Maximum2DDiameter{plane}"] == same(pdist(points)[level].max())


@given(st.tuples(*[st.floats(2, 7)] * 3), st.tuples(*[st.floats(0.3, 5)] * 3))
def test_area_and_volume_of_an_ellipsoid_are_those_of_its_mesh(radii, spacing):
    mask = np.linalg.norm((np.indices((17, 17, 17)).T - 8.2) / radii, axis=-1) < 1
    found = dict(zip(SHAPE, shape_features(mask, spacing), strict=True))
    points, faces, _, _ = marching_cubes(mask, 0.5, method="lorensen")
    points = points.astype(float) * spacing
    assert found["SurfaceArea"] == same(mesh_surface_area(points, faces))
    assert found["MeshVolume"] == same(abs(np.linalg.det(points[faces]).sum()) / 6)


@given(regions(), st.data())
def test_wavelet_bands_within_any_box_are_pywavelets(region, data):
    image, _ = region
    starts = [data.draw(st.integers(0, size - 1)) for size in image.shape]
    box = tuple(
        slice(start, data.draw(st.integers(start + 1, size)))
        for start, size in zip(starts, image.shape, strict=True)
    )
    even = np.pad(image, [(0, size % 2) for size in image.shape], mode="wrap")
    (expected,) = pywt.swtn(even, "coif1", 1, axes=range(image.ndim)[::-1])
    bands = dict(wavelet_bands(image, box))
    assert len(bands) == len(expected)
    for name, band in expected.items():
        assert bands[name.replace("a", "L").replace("d", "H")] == same(band[box])


@given(st.integers(2, 60))
def test_the_spline_is_scipys(size):
    rng = np.random.default_rng(size)
    signal, places = rng.normal(size=size), rng.uniform(-0.5, size - 0.5, 30)
    out = np.empty((30, 1))
    interpolate(signal[:, None].copy(), places, out)
    assert out[:, 0] == same(ndimage.map_coordinates(signal, [places], mode="mirror"))
