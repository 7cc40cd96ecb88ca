import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from tests.tasks.ultrasound.cases import case, dicom, measured, region, saved
from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.synthetic.ultrasound import Phantom, render, with_callipers
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

SCAN = render(Phantom())
BOX = (110, 100, 210, 180)
IN_MM, IN_PIXELS = UltrasoundRadiomics(), UltrasoundRadiomics(scale="pixels")


def test_the_scale_comes_from_the_column_then_the_region_then_the_study(tmp_path):
    scaled = saved(tmp_path, dicom(SCAN.grey, regions=[region((0, 0, 319, 299), 0.02)]))
    extractor = UltrasoundRadiomics(pixel_mm=0.3)
    widths = [
        extractor.extract(case(tmp_path, numbers, BOX, image=image)).values["size_width_mm"]
        for image, numbers in ((scaled, {"pixel_mm": 0.1}), (scaled, {}), (SCAN.grey, {}))
    ]
    assert widths == pytest.approx([10, 20, 30], rel=1e-3)


def test_a_scale_is_never_guessed(tmp_path):
    with pytest.raises(CaseError, match=r'no scale.*pixel_mm.*scale = "pixels"'):
        IN_MM.extract(case(tmp_path, box=BOX, image=SCAN.grey))
    with pytest.raises(CaseError, match=r"column pixel_mm gives 70 mm per pixel"):
        measured(tmp_path, SCAN.grey, box=BOX, pixel_mm=70)
    with pytest.raises(ValidationError, match="pixel_mm has no effect"):
        UltrasoundRadiomics(scale="pixels", pixel_mm=0.1)


def test_names_in_pixels_claim_no_millimetres(tmp_path):
    values = IN_PIXELS.extract(case(tmp_path, {"pixel_mm": 0.2}, BOX, image=SCAN.grey)).values
    assert not [name for name in values if name.endswith(("mm", "mm2"))]
    assert values["size_area_px2"] == pytest.approx(math.pi * 50 * 40, rel=1e-3)


def test_dicom_and_png_twins_have_the_same_features(tmp_path):
    path = saved(tmp_path, dicom(255 - SCAN.grey, "MONOCHROME1", [region((0, 0, 320, 300), 0.01)]))
    twin = IN_MM.extract(case(tmp_path, image=path, mask=SCAN.nodule)).values
    assert twin == pytest.approx(measured(tmp_path, SCAN.grey, SCAN.nodule), nan_ok=True)


def test_pixels_that_are_not_square_do_not_flatten_the_nodule(tmp_path):
    dataset = dicom(SCAN.grey[::2].copy(), regions=[region((0, 0, 319, 149), 0.01, 0.02)])
    dataset.PixelAspectRatio = [2, 1]
    inputs = case(tmp_path, image=saved(tmp_path, dataset), mask=SCAN.nodule[::2].copy())
    for extractor in (IN_MM, IN_PIXELS):
        ratio = extractor.extract(inputs).values["orientation_height_over_width"]
        assert ratio == pytest.approx(0.8, rel=0.03)


def test_a_box_stands_for_its_ellipse(tmp_path):
    boxed, masked = (
        measured(tmp_path, SCAN.grey, box=BOX),
        measured(tmp_path, SCAN.grey, SCAN.nodule),
    )
    for name in ("size_area_mm2", "echo_original_glcm_Contrast", "posterior_mean"):
        assert boxed[name] == pytest.approx(masked[name], rel=0.005)


def test_a_model_of_boxes_reduces_a_mask_and_a_model_of_masks_takes_no_box(tmp_path):
    of_boxes, of_masks = (IN_PIXELS.settled({"image": 9, "mask": count}) for count in (4, 5))
    lobed = render(Phantom(lobulation=0.15))
    rows, columns = np.nonzero(lobed.nodule)
    box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    boxed, traced = (
        case(tmp_path, image=lobed.grey, **drawn)
        for drawn in ({"box": box}, {"mask": lobed.nodule})
    )
    np.testing.assert_equal(of_boxes.extract(traced).values, of_boxes.extract(boxed).values)
    assert of_masks.extract(traced).values["margin_lobules"] == 5
    with pytest.raises(CaseError, match="only a box") as refused:
        of_masks.extract(boxed)
    assert refused.value.code.abstains
    assert of_boxes.settled({"image": 9, "mask": 9}).outline == "box"


def test_a_box_over_the_edge_is_clipped(tmp_path):
    image = SCAN.grey[:, :210].copy()
    over = IN_PIXELS.extract(case(tmp_path, box=(110, 100, 211, 180), image=image))
    within = IN_PIXELS.extract(case(tmp_path, box=BOX, image=image))
    assert over.values == pytest.approx(within.values, nan_ok=True)
    assert "clipped" in over.notes[0]
    assert not within.notes


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((110, 100, 110, 180), "no area"),
        ((210, 180, 110, 100), "no area"),
        ((290, 100, 400, 180), "mostly outside the picture of 320 × 300"),
        ((400, 400, 500, 500), "mostly outside"),
        ((0.3, 0.3, 0.6, 0.6), r"0\.3 × 0\.3 pixels"),
        ((0, 100, 14, 180), "no echoes"),
    ],
)
def test_a_broken_box_is_rejected(tmp_path, box, message):
    with pytest.raises(CaseError, match=message):
        measured(tmp_path, SCAN.grey, box=box)


def test_a_case_and_a_table_need_a_mask_or_a_whole_box(tmp_path):
    with pytest.raises(CaseError, match="lacks xmax, ymax"):
        IN_PIXELS.extract(case(tmp_path, {"xmin": 1, "ymin": 1}, image=SCAN.grey))
    with pytest.raises(InputError, match="no column mask, and no ymax"):
        IN_MM.check_columns(["image", "xmin", "ymin", "xmax"])
    IN_MM.check_columns(["image", "mask"])


def test_a_nodule_too_large_for_its_scale_is_refused(tmp_path):
    with pytest.raises(CaseError, match=r"2800 × 2800 working pixels.* to 2,500"):
        measured(tmp_path, SCAN.grey, box=(20, 10, 300, 290), pixel_mm=1)


@pytest.mark.parametrize("border", [0, 60])
def test_at_the_bottom_edge_only_the_posterior_features_go_blank(tmp_path, border):
    grey, mask = (np.pad(each[:181], ((0, border), (0, 0))) for each in (SCAN.grey, SCAN.nodule))
    values, whole = measured(tmp_path, grey, mask), measured(tmp_path, SCAN.grey, SCAN.nodule)
    assert list(values) == list(whole)
    lost = {name for name in values if math.isnan(values[name]) and not math.isnan(whole[name])}
    assert {name for name in values if name.startswith("posterior")} <= lost
    assert all(name.startswith("posterior") or "_bottom_" in name for name in lost)


def test_without_their_masks_gland_and_muscle_features_are_blank(tmp_path):
    values = measured(tmp_path, SCAN.grey, SCAN.nodule)
    absent = [name for name in values if "capsule" in name or name.endswith(("gland", "muscle"))]
    assert len(absent) == 7
    assert all(math.isnan(values[name]) for name in absent)


def test_a_gland_drawn_with_a_hole_for_the_nodule_is_the_same_gland(tmp_path):
    whole, holed = (
        measured(tmp_path, SCAN.grey, SCAN.nodule, thyroid_mask=gland)
        for gland in (SCAN.gland, SCAN.gland & ~SCAN.nodule)
    )
    assert holed == pytest.approx(whole, nan_ok=True)
    with pytest.raises(CaseError, match=r"column thyroid_mask: .* leaves out the nodule"):
        measured(tmp_path, SCAN.grey, SCAN.nodule, thyroid_mask=SCAN.muscle)


def test_of_several_outlines_the_largest_is_measured_and_the_user_told(tmp_path):
    mask = SCAN.nodule.copy()
    mask[135:140, 150:160], mask[5, 30] = False, True
    alone = IN_PIXELS.extract(case(tmp_path, image=SCAN.grey, mask=mask))
    mask[100:130, 240:270] = True
    both = IN_PIXELS.extract(case(tmp_path, image=SCAN.grey, mask=mask))
    clean = IN_PIXELS.extract(case(tmp_path, image=SCAN.grey, mask=SCAN.nodule))
    assert both.values == pytest.approx(clean.values, nan_ok=True)
    assert not alone.notes
    assert both.notes == ("The mask has 2 separate outlines; the largest was measured.",)


def test_an_outline_left_open_is_rejected(tmp_path):
    mask = np.zeros_like(SCAN.nodule)
    mask[100, 110:210] = mask[100:180, 110] = True
    with pytest.raises(CaseError, match=r"column mask: .* thin line"):
        measured(tmp_path, SCAN.grey, mask)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box", [(0, 0, 320, 300), (100, 100, 106, 106), (0, 290, 320, 300), BOX])
@pytest.mark.parametrize("grey", [np.full_like(SCAN.grey, 90), SCAN.grey], ids=["even", "speckled"])
def test_odd_regions_give_numbers_or_blanks(tmp_path, grey, box):
    values = measured(tmp_path, grey, box=box)
    assert not any(math.isinf(value) for value in values.values())
    assert values["size_width_mm"] == pytest.approx((box[2] - box[0]) / 10, rel=0.01)


def test_the_overlay_shows_each_region_where_it_is(tmp_path):
    scan = render(Phantom(foci=((-1.5, -2, 0.8),)))
    inputs = case(tmp_path, {"pixel_mm": 0.1}, image=with_callipers(scan), mask=scan.nodule)
    (overlay,) = IN_MM.draw(inputs, IN_MM.extract(inputs))
    nodule, bands, under, focus = (
        np.argwhere((overlay.pixels == colour).all(axis=2))
        for colour in ((255, 214, 0), (0, 200, 255), (80, 230, 100), (255, 80, 200))
    )
    assert (bands.min(axis=0) < nodule.min(axis=0)).all()
    assert under[:, 0].min() >= nodule[:, 0].max()
    place = (focus.mean(axis=0) - nodule.min(axis=0)) / np.ptp(nodule, axis=0)
    assert place == pytest.approx((2.5 / 8, 3 / 10), abs=0.02)


def test_the_method_and_its_learner_import_no_imaging_library():
    code = (
        "import sys, thyroflow.tasks.methods.ultrasound_radiomics, "
        "thyroflow.tasks.learners.consensus; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"numba", "sklearn", "pydicom", "skimage", "matplotlib", "scipy.stats"}
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize(
    ("name", "box", "pixel_mm"),
    [
        ("OBXXXX1A", (420, 75, 500, 125), 0.262),
        ("JPGLosslessP14SV1_1s_1f_8b", (520, 380, 600, 460), 0.255),
    ],
)
def test_scanners_files_give_their_scale(tmp_path, data, name, box, pixel_mm):
    inputs = case(tmp_path, box=box, image=data / "ultrasound-dicom" / f"{name}.dcm")
    assert IN_MM.extract(inputs).values["size_width_mm"] == pytest.approx(80 * pixel_mm, rel=0.002)


@pytest.mark.parametrize(
    ("name", "box", "numbers", "message"),
    [
        ("examples_ybr_color", (150, 80, 200, 130), {}, "cine loop of 30 frames"),
        ("examples_ybr_color", (150, 80, 200, 130), {"frame": 1}, "region does not fit"),
        ("US1_J2KR", (100, 180, 260, 260), {}, "no scale"),
        ("US1_J2KR", (100, 180, 260, 260), {"pixel_mm": 0.1}, "Doppler"),
        ("color-px", (90, 50, 170, 110), {"pixel_mm": 0.1}, "Doppler"),
    ],
)
def test_scanners_files_are_rejected_with_their_cause(tmp_path, data, name, box, numbers, message):
    with pytest.raises(CaseError, match=message):
        IN_MM.extract(case(tmp_path, numbers, box, image=data / "ultrasound-dicom" / f"{name}.dcm"))


def test_a_frame_of_a_scanner_s_loop_is_measured_with_the_user_s_scale(tmp_path, data):
    path = data / "ultrasound-dicom" / "examples_ybr_color.dcm"
    first, last = (
        IN_MM.extract(case(tmp_path, numbers, (150, 80, 190, 120), image=path)).values
        for numbers in ({"frame": 1, "pixel_mm": 0.5}, {"frame": 15, "pixel_mm": 0.5})
    )
    assert first["size_width_mm"] == last["size_width_mm"] == pytest.approx(20, rel=1e-3)
    assert first["echo_original_firstorder_Mean"] != last["echo_original_firstorder_Mean"]


@pytest.mark.slow
def test_every_outlined_nodule_of_ddti_is_measured(tmp_path, data):
    folder = data / "ultrasound-ddti"
    table = pd.read_csv(folder / "cases.csv")
    found = [
        IN_PIXELS.extract(case(tmp_path, image=folder / image, mask=folder / mask))
        for image, mask in zip(table["image"], table["mask"], strict=True)
    ]
    noted = np.array([bool(features.notes) for features in found])
    assert noted[table.n_outlines > 1].mean() > 0.8
    assert noted[table.n_outlines == 1].mean() < 0.02
    assert min(np.isfinite(list(each.values.values())).sum() for each in found) > 614
