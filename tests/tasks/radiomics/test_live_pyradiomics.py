"""Seeded random volumes, against PyRadiomics itself."""

import os
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

from tests.tasks.images.ct_files import Scan, nodule
from tests.tasks.radiomics.agreement import disagreements
from thyroflow.tasks.radiomics import extract_features

pytestmark = pytest.mark.slow

SAME = {"resample_mm": (0, 0, 0)}
ONE_MM = {"resampledPixelSpacing": [1, 1, 1]}
NORMALISED = {"normalize": True, "normalizeScale": 100}


@pytest.fixture
def pyradiomics():
    if not os.environ.get("CI"):
        pytest.importorskip("radiomics")
    from benchmarks.oracle import pyradiomics

    return pyradiomics


@pytest.fixture
def compare(tmp_path, pyradiomics):
    def differing(image, mask, options, settings):
        paths = image.save(tmp_path / "image.nii"), mask.save(tmp_path / "mask.nii")
        return disagreements(extract_features(*paths, **options), pyradiomics(**settings)(*paths))

    return differing


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (SAME, {}),
        ({}, ONE_MM),
        ({"resample_mm": (0.5, 0.9, 0)}, {"resampledPixelSpacing": [0.5, 0.9, 0]}),
        ({"normalise": True, **SAME}, NORMALISED),
        ({"normalise": True}, NORMALISED | ONE_MM),
        ({"bin_width": 7.5, **SAME}, {"binWidth": 7.5}),
        ({"bin_count": 32}, {"binCount": 32, **ONE_MM}),
    ],
)
def test_each_option(compare, seed, options, settings):
    shape = ((12, 27, 30), (7, 13, 17), (40, 101, 96))[seed]
    assert compare(*nodule(seed, shape), options, settings) == {}


def test_fractional_values_are_not_cut_off(compare):
    image, mask = nodule()
    assert compare(image.holding(image.voxels * 0.37), mask, {}, ONE_MM) == {}


def test_a_scan_that_already_has_the_spacing(compare):
    image, mask = (replace(scan, spacing=(1, 1, 1)) for scan in nodule(shape=(24, 30, 33)))
    assert compare(image, mask, {}, ONE_MM) == {}


@pytest.mark.parametrize("thin", [np.s_[6:7], np.s_[:, 13:14], np.s_[:, :, 15:16]])
def test_a_region_one_voxel_thick(compare, thin):
    image, mask = nodule()
    flat = np.zeros_like(mask.voxels)
    flat[thin] = mask.voxels[thin]
    differing = compare(image, mask.holding(flat), {}, ONE_MM)
    # PyRadiomics takes the root of an eigenvalue's rounding error.
    assert differing.keys() <= {"original_shape_LeastAxisLength", "original_shape_Flatness"}
    assert all(ours == 0 and theirs < 1e-6 for ours, theirs in differing.values())


def test_a_ragged_mask_whose_surface_is_ambiguous(compare):
    image, mask = nodule()
    assert compare(image, mask.holding(mask.voxels * (image.voxels % 3 > 0)), SAME, {}) == {}


def test_flat_areas_whose_filters_are_rounding_error(compare):
    image, mask = nodule(shape=(14, 40, 44))
    assert compare(image.holding(image.voxels.clip(37, 111)), mask, SAME, {}) == {}


@pytest.mark.parametrize("seed", range(12))
def test_scattered_masks_in_two_and_three_dimensions(pyradiomics, seed):
    from tests.tasks.radiomics.arrays import region_features

    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 9, 2 + seed % 2)
    image = rng.normal(0, (20, 100, 2000)[seed % 3], shape)
    mask = rng.random(shape) < rng.uniform(0.2, 0.9)
    pair = map(SimpleITK.GetImageFromArray, (image, mask.astype(np.uint8)))
    expected = pyradiomics(("Original",))(*pair)
    found = {f"original_{name}": value for name, value in region_features(image, mask).items()}
    assert disagreements(found, {name: expected[name] for name in found}) == {}


def test_normalising_by_the_region_is_measuring_such_an_image(tmp_path, pyradiomics):
    image, mask = nodule()
    values = image.voxels[mask.voxels > 0]
    standard = Scan((image.voxels - values.mean()) / values.std(ddof=1) * 100)
    paths = image.save(tmp_path / "image.nii"), mask.save(tmp_path / "mask.nii")
    expected = pyradiomics(**ONE_MM)(standard.save(tmp_path / "standard.nii"), paths[1])
    assert disagreements(extract_features(*paths, normalise="region"), expected) == {}
