import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.tasks.images.ct_files import nodule
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.images.overlay import COLOURS
from thyroflow.tasks.radiomics import extract_features
from thyroflow.tasks.radiomics.extractor import CtRadiomics

IMAGE, MASK = nodule()


@pytest.fixture
def features(tmp_path):
    def of(image=IMAGE, mask=MASK, **options):
        return extract_features(
            image.save(tmp_path / "i.nii"), mask.save(tmp_path / "m.nii"), **options
        )

    return of


def test_phases_prefix_names_and_other_readers_give_replicates(tmp_path, features):
    bright, smaller = (
        IMAGE.holding(IMAGE.voxels + 90),
        MASK.holding(MASK.voxels * (IMAGE.voxels > 0)),
    )
    scans = {"plain_image": IMAGE, "arterial_image": bright, "arterial_second_mask": smaller}
    scans |= {"plain_mask": MASK, "arterial_mask": MASK}
    inputs = Inputs({name: scan.save(tmp_path / f"{name}.nii") for name, scan in scans.items()})
    extractor = CtRadiomics(phases=["plain", "arterial"])
    found = extractor.extract(inputs)

    def prefixed(phase, values):
        return {f"{phase}_{name}": value for name, value in values.items()}

    assert found.values == prefixed("plain", features()) | prefixed("arterial", features(bright))
    assert list(found.replicates) == ["second"]
    assert list(found.replicates["second"]) == list(found.values)
    drawn = {
        name: value for name, value in found.replicates["second"].items() if not math.isnan(value)
    }
    assert drawn == prefixed("arterial", features(bright, smaller))
    assert {column.name for column in extractor.columns() if column.training_only} == {
        f"{phase}_{reader}_mask" for phase in extractor.phases for reader in ("repeat", "second")
    }
    captions = [overlay.caption.split(",")[0] for overlay in extractor.draw(inputs, found)]
    assert captions == ["plain_mask", "arterial_mask", "arterial_second_mask"]


def test_the_outline_lies_on_the_nodule_however_the_files_are_turned(tmp_path):
    square = np.zeros((5, 40, 80), np.uint8)
    square[2, 5:15, 50:70] = 1
    image = replace(IMAGE, voxels=square * np.int16(400) - 200, spacing=(0.5, 1, 2))
    files = {
        "image": image.save(tmp_path / "i.nii", "RAS"),
        "mask": image.holding(square).save(tmp_path / "m.nii", "ASL"),
    }
    (overlay,) = CtRadiomics().draw(Inputs(files), None)
    assert overlay.pixels.shape == (256, 256, 3)
    rows, columns = np.nonzero((overlay.pixels == COLOURS[0]).all(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (32, 95, 160, 223)
    assert overlay.pixels[64, 190, 2] > 150 > overlay.pixels[190, 64, 2]


def test_largest_slice_is_the_mask_cut_to_that_slice(features):
    areas = MASK.voxels.sum(axis=(1, 2))
    one = MASK.voxels * (np.arange(12) == areas.argmax())[:, None, None]
    found = features(region="largest-slice")
    assert found == features(mask=MASK.holding(one))
    assert found["original_shape_Flatness"] == 0
    assert np.isfinite(list(found.values())).all()


@pytest.mark.parametrize("value", [0, 60, -1000])
@pytest.mark.parametrize(
    "options", [{}, {"normalise": True}, {"normalise": "region"}, {"bin_count": 8}]
)
def test_one_grey_level_gives_finite_features(features, value, options):
    found = features(IMAGE.holding(np.full_like(IMAGE.voxels, value)), **options)
    assert np.isfinite(list(found.values())).all()
    assert found["original_firstorder_Entropy"] == found["original_glcm_Contrast"] == 0


def test_an_image_of_one_slice_gives_finite_features(features):
    found = features(IMAGE.holding(IMAGE.voxels[6:7]), MASK.holding(MASK.voxels[6:7]))
    assert np.isfinite(list(found.values())).all()


def test_normalising_by_the_region(features):
    found = features(normalise="region", resample_mm=(0, 0, 0))
    count = MASK.voxels.sum()
    assert found["original_firstorder_Mean"] == pytest.approx(0, abs=1e-9)
    assert found["original_firstorder_Variance"] == pytest.approx(100**2 * (count - 1) / count)


def test_filters_choose_the_images(features):
    every, some = features(), features(filters=["lbp-2D", "wavelet", "logarithm"])
    assert len(some) == 14 + 93 * 10
    assert some.items() <= every.items()


@pytest.mark.parametrize(
    ("spacing", "cause"),
    [
        ((0.0007, 0.0008, 0.0015), "has 0 voxels under its mask"),
        ((70, 80, 150), "limit is 20,000,000"),
    ],
)
def test_a_spacing_in_another_unit_is_rejected(features, spacing, cause):
    with pytest.raises(CaseError, match=f"^column image: i.nii .*{cause}.*spacing"):
        features(replace(IMAGE, spacing=spacing), replace(MASK, spacing=spacing))


def test_a_huge_range_is_rejected_with_its_cure(features):
    wide = IMAGE.holding(IMAGE.voxels * 1e6)
    with pytest.raises(CaseError, match=r"^column image: i\.nii has values from .* set bin_count"):
        features(wide)
    assert np.isfinite(list(features(wide, bin_count=32).values())).all()


@pytest.mark.parametrize(
    "options",
    [
        {"bin_width": 5, "bin_count": 8},
        {"bin_width": 0},
        {"bin_count": 5000},
        {"resample_mm": [1, 1]},
        {"resample_mm": [1, 1, -1]},
        {"filters": []},
        {"filters": ["log"]},
        {"label": True},
        {"phases": ["a", "A"]},
        {"phases": ["a", "a_second"]},
        {"phases": [""]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="validation error"):
        CtRadiomics(**options)


def test_importing_the_method_loads_no_imaging_library():
    script = "import sys, thyroflow.tasks.methods.ct_nomogram; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "SimpleITK", "pydicom", "scipy", "skimage"} & set(loaded)
