"""Features of synthetic smears against what was drawn."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from PIL import Image
from scipy.stats import circstd
from skimage.measure import points_in_poly

from tests.tasks.slides.writers import svs
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology import extractor as cytology_extractor
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.synthetic import cells
from thyroflow.tasks.synthetic.cells import Ellipse, Smear, sheet

UM = 0.25


@pytest.fixture
def case(tmp_path):
    def write(smear, pixels=None):
        Image.fromarray(smear.draw(UM) if pixels is None else pixels).save(tmp_path / "a.bmp")
        return Inputs({"image": tmp_path / "a.bmp"}, {"um_per_px": UM})

    return write


def one_sheet(count=24, **traits):
    return Smear(128, 128, sheet(np.random.default_rng(7), (64, 64), count, **traits))


def values_of(inputs, **options):
    return Cytomorphometry(**options).extract(inputs).values


@pytest.mark.parametrize(
    ("area", "elongation", "spread", "stain"),
    [
        (25, 0.6, 10, 1),
        (56, 0.5, 14, 1),
        (75, 0.7, 25, 0.7),
        (60, 0.85, 35, 1.4),
        (130, 0.55, 5, 1),
    ],
)
def test_size_shape_and_polarity_are_true(case, area, elongation, spread, stain):
    smear = one_sheet(area_um2=area, elongation=elongation, angle_sd_deg=spread)
    values = values_of(case(replace(smear, stain=stain)))
    areas, shapes, angles = np.array(
        [(n.area_um2, n.elongation, n.angle_deg) for n in smear.nuclei]
    ).T
    assert len(values) == 27
    assert values["n_nuclei"] == 24
    assert values["nuclear_area_um2_mean"] == pytest.approx(areas.mean(), rel=0.03)
    assert values["nuclear_area_um2_sd"] == pytest.approx(areas.std(ddof=1), rel=0.1)
    assert values["elongation_mean"] == pytest.approx(
        shapes.mean(), abs=0.05 if area < 30 else 0.03
    )
    assert values["polarity_deg"] == pytest.approx(circstd(angles, 180), abs=3)
    turn = np.linspace(0, 2 * np.pi, 1000)
    perimeters = [
        abs(np.diff(a * np.cos(turn) + 1j * b * np.sin(turn))).sum()
        for a, b in (nucleus.semi_axes_um for nucleus in smear.nuclei)
    ]
    circularity = np.mean(4 * np.pi * areas / np.square(perimeters))
    assert values["circularity_mean"] == pytest.approx(circularity, abs=0.015)
    assert values["ellipticity_mean"] == pytest.approx(1, abs=0.01)
    assert values["inclusion_index"] == values["overlap_index"] == 0


def test_polarity_is_within_clusters(case):
    rows = [
        Ellipse(20 + 13 * i, y, 50, 0.75, turn) for y, turn in ((20, 0), (70, 90)) for i in range(6)
    ]
    assert values_of(case(Smear(110, 90, rows)), min_nuclei=5)["polarity_deg"] < 3


@pytest.mark.parametrize("film", ["none", "blood", "colloid"])
def test_cytoplasm_leaves_out_blood_and_colloid(case, film):
    nuclei = [Ellipse(55 + 14.2 * (i % 3), 55 + 14.2 * (i // 3), 50) for i in range(9)]
    blood = [Ellipse(x, y, 42) for x, y in np.random.default_rng(0).uniform(30, 110, (150, 2))]
    smear = Smear(
        200,
        140,
        nuclei,
        red_cells=blood if film == "blood" else (),
        colloid=[Ellipse(70, 70, 15_000)] if film == "colloid" else (),
        cytoplasm_um=3,
    )
    values = values_of(case(smear), min_nuclei=5)
    assert values["n_nuclei"] == 9
    rim = np.pi * (np.sqrt(50 / np.pi) + 3) ** 2 - 50
    assert values["nc_area_ratio"] == pytest.approx(50 / rim, rel=0.08)
    inner, outer = (
        rgb_to_hsv(np.array(cells.GLASS) / 255 * 10**-density)
        for density in (cells.CYTOPLASM + cells.CHROMATIN, cells.CYTOPLASM)
    )
    for name, ratio in zip(("hue", "saturation", "value"), inner / outer, strict=True):
        assert values[f"nc_{name}_ratio"] == pytest.approx(ratio, rel=0.07), name


def test_naked_nuclei_have_blank_ratios(case):
    nuclei = [Ellipse(20 + 13 * i, 30, 50) for i in range(5)]
    values = values_of(case(Smear(100, 60, nuclei, cytoplasm_um=0, stain=1.2)), min_nuclei=5)
    assert np.isnan([value for name, value in values.items() if name.startswith("nc_")]).all()


@pytest.mark.parametrize(("share", "counted"), [(0.05, False), (0.16, True), (0.3, True)])
def test_inclusions_count_from_a_tenth_of_the_nucleus(case, share, counted):
    smear = one_sheet(area_um2=75)
    pockets = [replace(nucleus, area_um2=share * nucleus.area_um2) for nucleus in smear.nuclei[::4]]
    values = values_of(case(replace(smear, inclusions=pockets)))
    truth = sum(p.area_um2 for p in pockets) / sum(n.area_um2 for n in smear.nuclei)
    assert values["n_nuclei"] == 24
    assert values["inclusion_index"] == pytest.approx(truth * counted, rel=0.15)


def test_touching_nuclei_are_split_and_make_the_overlap_index(case):
    pairs = [Ellipse(x, 20 + 12 * row, 50) for row in range(4) for x in (20, 27.5, 39)]
    values = values_of(case(Smear(60, 80, pairs)), min_nuclei=5)
    assert values["n_nuclei"] == 12
    assert values["nuclear_area_um2_mean"] == pytest.approx(50, rel=0.03)
    assert values["overlap_index"] == pytest.approx(2 / 3, abs=0.02)


def shown(inputs):
    """Each nucleus's centre in µm."""
    return NucleusTable.of(Cytomorphometry().extract(inputs).arrays, 1).nuclei["centre_um"]


@pytest.mark.parametrize(("mixed", "least"), [(False, 0.95), (True, 0.88)])
def test_pale_nuclei_are_found_as_often_as_dark_ones(case, mixed, least):
    """Mixed in one sheet, a pale nucleus may be lost under a dark neighbour."""
    rng, found = np.random.default_rng(11), {"nuclei": [], "pale": [], "vesicular": []}
    for stain, gap_um in [(0.7, 1.5), (1, 0.3), (1.3, -0.5), (1, -1)]:
        nuclei = sheet(rng, (55, 55), 39, area_um2=rng.uniform(50, 90), gap_um=gap_um)
        for turn, sole in enumerate(found):
            shares = {kind: nuclei[(n + turn) % 3 :: 3] for n, kind in enumerate(found)}
            kinds = shares if mixed else {sole: nuclei}
            centres = shown(case(Smear(110, 110, **kinds, stain=stain)))
            for kind, own in kinds.items():
                found[kind] += [abs(centres - complex(n.x_um, n.y_um)).min() < 1.5 for n in own]
    dark, pale, vesicular = map(np.mean, found.values())
    print(f"Found: dark {dark:.3f}, pale {pale:.3f}, vesicular {vesicular:.3f}")  # noqa: T201
    assert dark >= 0.95
    assert min(pale, vesicular) >= least * dark


@pytest.mark.parametrize("gap_um", [-1, -2])
@pytest.mark.parametrize("kind", ["nuclei", "pale", "vesicular"])
def test_a_crowded_group_has_its_true_mean_area(case, kind, gap_um):
    nuclei = sheet(np.random.default_rng(12), (64, 64), 40, area_um2=75, gap_um=gap_um)
    values = values_of(case(Smear(128, 128, **{kind: nuclei})))
    ratio = values["nuclear_area_um2_mean"] / np.mean([nucleus.area_um2 for nucleus in nuclei])
    print(f"{kind}, {gap_um} µm: {values['n_nuclei']:g} of 40, area {ratio:.3f}")  # noqa: T201
    assert ratio == pytest.approx(1, abs=0.1)
    assert values["n_nuclei"] >= 38
    assert values["overlap_index"] > 0.9
    assert values["inclusion_index"] < 0.015


def test_stray_cells_are_left_out_and_too_few_nuclei_rejected(case):
    smear = one_sheet(12)
    inputs = case(replace(smear, nuclei=[*smear.nuclei, Ellipse(10, 10, 30), Ellipse(115, 12, 30)]))
    assert values_of(inputs, min_nuclei=12)["n_nuclei"] == 12
    assert values_of(inputs, min_nuclei=1)["n_nuclei"] == 14
    with pytest.raises(
        CaseError, match=r"too few measurable nuclei: 12, and min_nuclei is 20; 2 more"
    ):
        values_of(inputs)


def test_one_nucleus_has_no_spread(case):
    values = values_of(case(one_sheet(1)), min_nuclei=1)
    assert np.isnan([values["nuclear_area_um2_sd"], values["polarity_deg"]]).all()


def test_blood_and_colloid_alone_yield_nothing(case):
    blood = [Ellipse(x, y, 42) for x, y in np.random.default_rng(1).uniform(0, 150, (120, 2))]
    with pytest.raises(CaseError, match="nuclei: 0"):
        values_of(case(Smear(150, 150, (), (), blood, [Ellipse(60, 60, 5000, 0.8)])), min_nuclei=1)


def with_heap(smear, radius_um):
    pixels = smear.draw(UM)
    y, x = np.indices(pixels.shape[:2]) * UM
    pixels[np.hypot(x - 175, y - 64) < radius_um] = (45, 30, 80)
    return pixels


def test_what_cannot_be_resolved_becomes_features_and_past_a_half_a_rejection(case):
    smear, heap_um2 = replace(one_sheet(), width_um=230), np.pi * 25**2
    plain = values_of(case(smear))
    assert plain["unresolved_share"] == 0
    assert np.isnan(plain["unresolved_density"])
    cells_um2 = ((smear.draw(UM)[..., 0] < 200).sum()) * UM**2
    assert plain["group_area_um2_max"] == pytest.approx(cells_um2, rel=0.05)

    features = Cytomorphometry().extract(case(smear, with_heap(smear, 25)))
    values, (note,) = features.values, features.notes
    assert values["n_nuclei"] == 24
    assert "too thick" in note
    assert float(note.split()[0].replace(",", "")) == pytest.approx(heap_um2, rel=0.1)
    assert values["unresolved_share"] == pytest.approx(heap_um2 / (heap_um2 + cells_um2), abs=0.03)
    assert values["unresolved_density"] == pytest.approx(np.log10(538 / 135), abs=0.02)
    assert values["group_area_um2_mean"] == pytest.approx((heap_um2 + cells_um2) / 2, rel=0.06)
    with pytest.raises(CaseError, match=r"6\d% of the image's cellular area is too thick"):
        values_of(case(smear, with_heap(smear, 40)))


def test_nuclei_beside_a_thick_group_are_no_strays(case):
    beside = [Ellipse(175 + side * 22, 64, 60) for side in (-1, 1)]
    smear = replace(one_sheet(), width_um=230)
    smear = replace(smear, nuclei=[*smear.nuclei, *beside])
    assert values_of(case(smear, with_heap(smear, 16)))["n_nuclei"] == 26


def test_the_overlay_shows_cytoplasm_inclusions_and_a_scale_bar(case):
    nucleus = Ellipse(50, 40, 100)
    inputs = case(Smear(100, 80, [nucleus], [replace(nucleus, area_um2=25)], cytoplasm_um=4))
    extractor = Cytomorphometry(min_nuclei=1)
    (overlay,) = extractor.draw(inputs, extractor.extract(inputs))
    um_per_px = 100 / overlay.pixels.shape[1]
    for colour, radius_um in (((255, 40, 40), 2.82), ((255, 214, 0), 5.64), ((80, 230, 100), 9.64)):
        y, x = np.array(np.nonzero((overlay.pixels == colour).all(axis=2))) * um_per_px
        assert np.quantile(np.hypot(x - 50, y - 40), 0.75) == pytest.approx(radius_um, abs=0.4)
    assert (overlay.pixels[-9] == 0).all(axis=1).sum() * um_per_px == pytest.approx(20, abs=0.15)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    rng = np.random.default_rng(3)
    centres = [(77, 77), (155, 230), (400, 60), (610, 230)]
    nuclei = [one for centre in centres for one in sheet(rng, centre, 30, gap_um=0.3)]
    path = svs(tmp_path_factory.mktemp("slide") / "a.svs", Smear(700, 300, nuclei).draw(0.5), 0.5)
    return Inputs({"image": path}), nuclei


def test_features_do_not_depend_on_the_cuts_or_on_the_order_of_work(slide, monkeypatch):
    inputs, nuclei = slide
    extractor = Cytomorphometry()
    whole = extractor.extract(inputs).values
    assert whole["n_nuclei"] == len(nuclei)
    for side_px in (256, 333):
        monkeypatch.setattr(cytology_extractor, "REGION_PX", side_px)
        plan = extractor.plan(inputs)
        assert len(plan) > 6
        parts = [extractor.measure(inputs, part) for part in reversed(plan)]
        assert extractor.combine(parts[::-1]).values == pytest.approx(whole, rel=1e-6, nan_ok=True)


def test_the_overlay_and_the_geojson_show_each_nucleus_where_it_is(slide):
    inputs, nuclei = slide
    extractor = Cytomorphometry()
    overview, *close_ups = extractor.draw(inputs, extractor.extract(inputs))
    assert len(close_ups) == 3
    for overlay in (overview, *close_ups):
        assert max(overlay.pixels.shape) <= 1000
        assert (overlay.pixels == (255, 214, 0)).all(axis=2).sum() > 500
    collection = json.loads(overview.attachments[".geojson"])
    assert collection["type"] == "FeatureCollection"
    centres_px = np.array([(nucleus.x_um, nucleus.y_um) for nucleus in nuclei]) / 0.5
    matched = []
    for feature in collection["features"]:
        (ring,) = feature["geometry"]["coordinates"]
        assert ring[0] == ring[-1]
        assert feature["properties"]["objectType"] == "detection"
        (index,) = np.flatnonzero(points_in_poly(centres_px, ring))
        assert np.mean(ring[1:], axis=0) == pytest.approx(centres_px[index], abs=0.5)
        matched.append(index)
    assert sorted(matched) == list(range(len(nuclei)))
