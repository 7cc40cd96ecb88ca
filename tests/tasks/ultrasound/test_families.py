"""Each family follows the thing that it measures, on synthetic nodules of known make."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ellipe

from tests.tasks.ultrasound.cases import measured, of_phantom
from thyroflow.tasks.synthetic.ultrasound import Phantom, render
from thyroflow.tasks.ultrasound.features import FAMILIES

FOCI = ((-1.5, -2.0, 0.6), (1.5, -2.0, 0.6), (-1.5, 2.0, 1.6))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return of_phantom(tmp_path_factory.mktemp("plain"))


def test_every_family_is_there_and_over_614_values_are_filled(tmp_path):
    values = of_phantom(tmp_path, foci=FOCI)
    assert tuple(Counter(name.split("_")[0] for name in values)) == FAMILIES
    assert len(values) > 614
    assert all(math.isfinite(value) for value in values.values())


@pytest.mark.parametrize(
    ("traits", "rising", "falling"),
    [
        (
            {"width": 8, "height": 10},
            "orientation_height_over_width orientation_angle_deg margin_traced_rise_tallness",
            "size_width_mm",
        ),
        ({"width": 14}, "orientation_eccentricity size_area_mm2", "shape_compactness"),
        (
            {"lobulation": 0.15},
            "margin_lobules margin_extreme_points margin_roughness margin_moment_difference",
            "size_solidity shape_convexity shape_compactness shape_rectangularity",
        ),
        ({"lobulation": 0.06, "lobes": 14}, "margin_spiculation", "shape_convexity"),
        (
            {"blur": 0.6},
            "boundary_inner_all_offset",
            "margin_local_contrast margin_normal_acutance_per_mm margin_gradient_acutance_per_mm "
            "margin_traced_rise_strength boundary_mean_difference",
        ),
        (
            {"echo": -80},
            "boundary_mean_difference boundary_ring_sd",
            "echo_mean_over_gland echo_mean_over_muscle echo_original_firstorder_Mean "
            "echo_p50_brightness echo_core_all_brightness boundary_ring_snr",
        ),
        (
            {"posterior": -40},
            "",
            "posterior_mean posterior_relative_mean posterior_relative_brightness "
            "posterior_relative_contrast posterior_original_firstorder_Median",
        ),
        (
            {"foci": FOCI},
            "calcification_count calcification_total_area_mm2 echo_grain3_skewness "
            "echo_local_contrast_sd echo_sd_over_gland",
            "",
        ),
        (
            {"depth": 8},
            "position_capsule_touched_mm position_beyond_capsule_mm2",
            "position_capsule_distance_mm position_top_depth_mm",
        ),
    ],
    ids=[
        "taller",
        "wider",
        "lobulated",
        "spiculated",
        "blurred",
        "darker",
        "shadowed",
        "calcified",
        "beyond",
    ],
)
def test_a_trait_moves_its_features(tmp_path, plain, traits, rising, falling):
    changed = of_phantom(tmp_path, **traits)
    for names, sign in ((rising, 1), (falling, -1)):
        for name in names.split():
            assert sign * (changed[name] - plain[name]) > 0.02 * abs(plain[name]), name


@pytest.mark.parametrize("pixel_mm", [0.04, 0.07, 0.1, 0.17, 0.26])
def test_sizes_are_right_at_any_pixel_size(tmp_path, pixel_mm):
    values = of_phantom(tmp_path, pixel_mm, width=12, height=8, depth=8)
    area, perimeter = math.pi * 6 * 4, 4 * 6 * ellipe(1 - (4 / 6) ** 2)
    expected = {
        "size_area_mm2": area,
        "size_equivalent_diameter_mm": math.sqrt(12 * 8),
        "size_width_mm": 12,
        "size_height_mm": 8,
        "shape_compactness": 4 * math.pi * area / perimeter**2,
        "shape_rectangularity": math.pi / 4,
        "orientation_eccentricity": math.sqrt(1 - (8 / 12) ** 2),
        "position_centre_depth_mm": 8,
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.03)
    assert values["margin_lobules"] == 0


@pytest.mark.parametrize("pixel_mm", [0.05, 0.1, 0.2])
def test_the_capsule_cuts_a_known_segment(tmp_path, pixel_mm):
    values = of_phantom(tmp_path, pixel_mm, width=10, height=10, depth=8.5)
    segment = 25 * (2 * math.pi / 3 - math.sin(2 * math.pi / 3)) / 2
    assert values["position_beyond_capsule_mm2"] == pytest.approx(segment, rel=0.03)
    chord_with_tolerance = 2 * math.sqrt(5.3**2 - 2.5**2)
    assert values["position_capsule_touched_mm"] == pytest.approx(chord_with_tolerance, rel=0.03)
    assert values["position_capsule_distance_mm"] == 0


def test_a_nodule_within_the_gland(plain):
    assert plain["position_capsule_distance_mm"] == pytest.approx(4, rel=0.03)
    assert plain["position_capsule_touched_mm"] == plain["position_beyond_capsule_mm2"] == 0
    assert plain["echo_mean_over_gland"] == pytest.approx(85 / 130, rel=0.03)
    assert plain["echo_mean_over_muscle"] == pytest.approx(85 / 55, rel=0.03)


@pytest.mark.parametrize("lobes", [3, 5, 7])
def test_lobules_are_counted(tmp_path, lobes):
    assert of_phantom(tmp_path, lobes=lobes, lobulation=0.12)["margin_lobules"] == lobes


def test_the_angle_is_to_the_skin(tmp_path):
    scan = render(Phantom(width=12, height=6))
    turned = ndimage.rotate(scan.nodule.astype(float), 30, reshape=False, order=1) > 0.5
    assert measured(tmp_path, scan.grey, turned)["orientation_angle_deg"] == pytest.approx(
        30, abs=1
    )


@pytest.mark.parametrize("pixel_mm", [0.05, 0.1, 0.15])
def test_foci_are_counted_and_measured(tmp_path, pixel_mm):
    values = of_phantom(tmp_path, pixel_mm, foci=FOCI)
    found = {name.removeprefix("calcification_"): value for name, value in values.items()}
    assert (found["count"], found["count_under_1mm"], found["count_over_1mm"]) == (3, 2, 1)
    assert found["nearest_pair_mm"] == pytest.approx(3, rel=0.03)
    assert found["farthest_pair_mm"] == pytest.approx(5, rel=0.03)
    assert found["largest_area_mm2"] == pytest.approx(math.pi * 0.8**2, rel=0.15)
    assert found["total_perimeter_mm"] == pytest.approx(math.pi * 2.8, rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_speckle_and_gland_inside_a_loose_box_are_no_foci(tmp_path, seed):
    scan = render(Phantom(echo=-90, seed=seed))
    values = measured(tmp_path, scan.grey, box=(104, 94, 216, 186))
    assert values["calcification_count"] == values["calcification_total_area_mm2"] == 0
    assert math.isnan(values["calcification_largest_area_mm2"])


def test_gain_leaves_the_relative_features_alone(tmp_path, plain):
    brighter = of_phantom(tmp_path, gain=30)
    relative = [
        n for n in plain if "_grain" in n or n.endswith(("offset", "rise", "relative_mean"))
    ]
    assert len(relative) > 150
    assert [brighter[n] for n in relative] == pytest.approx([plain[n] for n in relative], abs=0.01)


def test_layers_along_the_skin_are_told_from_upright_ones(tmp_path):
    scan = render(Phantom())
    y, x = np.indices(scan.grey.shape)
    flat, upright = (
        measured(tmp_path, np.uint8(scan.grey + 15 + 15 * np.sin(axis / 5)), scan.nodule)
        for axis in (y, x)
    )
    assert flat["echo_grain4_layering"] > 0.5
    assert upright["echo_grain4_layering"] < -0.5


def test_the_traced_margin_finds_lobes_that_a_box_hides(tmp_path):
    smooth, lobed = (
        measured(
            tmp_path, render(Phantom(lobes=3, lobulation=share)).grey, box=(110, 100, 210, 180)
        )
        for share in (0, 0.1)
    )
    assert smooth["margin_traced_rise_reach"] == pytest.approx(1, abs=0.03)
    assert smooth["margin_traced_rise_wander"] < 0.03
    assert lobed["margin_traced_rise_wander"] == pytest.approx(0.1 / math.sqrt(2), rel=0.2)
