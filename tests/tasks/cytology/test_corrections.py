"""Outlines that go to QuPath and come back, and what the network learns from them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Features, Inputs
from thyroflow.tasks.cytology import geojson
from thyroflow.tasks.cytology.extractor import Cytomorphometry, TeachingOptions
from thyroflow.tasks.synthetic.cells import Ellipse, Smear, sheet

UM = 0.25
EXTRACTOR = Cytomorphometry(um_per_px=UM, min_nuclei=5)
SMEAR = Smear(160, 100, sheet(np.random.default_rng(0), (50, 50), 20, gap_um=3))


def ring(ellipse, grown_um=0.0):
    turn, (major, minor) = np.linspace(0, 2 * np.pi, 61), np.add(ellipse.semi_axes_um, grown_um)
    points = (major * np.cos(turn) + 1j * minor * np.sin(turn)) * 1j ** (ellipse.angle_deg / 90)
    points = (points + complex(ellipse.x_um, ellipse.y_um)) / UM
    return np.column_stack([points.real, points.imag]).tolist()


def annotation(points, kind=None):
    classification = {"classification": {"name": kind}} if kind else {}
    return {
        "type": "Feature",
        "id": "0b1e",
        "geometry": {"type": "Polygon", "coordinates": [points]},
        "properties": {"objectType": "annotation", **classification},
    }


DRAWN = [annotation(ring(nucleus, 0.4)) for nucleus in SMEAR.nuclei]
DRAWN_UM2 = [np.pi * np.prod(np.add(nucleus.semi_axes_um, 0.4)) for nucleus in SMEAR.nuclei]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    pixels = SMEAR.draw(UM)
    y, x = np.indices(pixels.shape[:2]) * UM
    pixels[np.hypot(x - 125, y - 50) < 20] = (45, 30, 80)
    path = tmp_path_factory.mktemp("corrected") / "a.png"
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture
def corrected(image, tmp_path):
    def write(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "a.geojson").write_text(text, encoding)
        return Inputs({"image": image, "nuclei_outlines": tmp_path / "a.geojson"})

    return write


def exported(inputs, features):
    return EXTRACTOR.draw(inputs, features)[0].attachments[".geojson"]


@pytest.mark.parametrize("most", [100_000, 12])
def test_our_own_file_gives_the_same_features_even_when_cut_short(
    image, corrected, monkeypatch, most
):
    monkeypatch.setattr(geojson, "MAX_NUCLEI", most)
    found = EXTRACTOR.extract(Inputs({"image": image}))
    again = EXTRACTOR.extract(corrected(exported(Inputs({"image": image}), found)))
    assert found.values["unresolved_share"] > 0.2
    assert again.values == pytest.approx(found.values, rel=0.05, abs=0.01)
    assert f"{min(most, 20)} nuclei were taken from corrected outlines" in again.notes


def as_cells(features):
    return [
        f | {"nucleusGeometry": f["geometry"], "geometry": DRAWN[0]["geometry"]} for f in features
    ]


def as_one_multipolygon(features):
    polygons = [[ring[::-1] for ring in f["geometry"]["coordinates"]] for f in features]
    return features[0] | {"geometry": {"type": "MultiPolygon", "coordinates": polygons}}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ({"type": "FeatureCollection", "features": DRAWN}, "utf-8"),
        (DRAWN, "utf-8-sig"),
        (DRAWN + DRAWN, "utf-16"),
        (as_cells(DRAWN), "utf-8"),
        (as_one_multipolygon(DRAWN), "utf-8"),
    ],
)
def test_drawn_outlines_replace_the_networks_however_they_are_saved(corrected, content, encoding):
    values = EXTRACTOR.extract(corrected(content, encoding)).values
    assert (values["n_nuclei"], values["unresolved_share"]) == (20, 0)
    assert values["nuclear_area_um2_mean"] == pytest.approx(np.mean(DRAWN_UM2), rel=0.01)


def test_outside_a_drawn_region_the_network_decides(corrected):
    around = annotation(ring(SMEAR.nuclei[0], 2), "Region*")
    assert EXTRACTOR.extract(corrected([around])).values["n_nuclei"] == 19
    features = EXTRACTOR.extract(corrected([around, *DRAWN]))
    assert features.values["n_nuclei"] == 20
    assert features.values["unresolved_share"] > 0.2
    assert features.notes[0].startswith("1 nuclei were taken")


def moved(scale=1, by=(0, 0)):
    return [annotation((np.array(ring(n)) * scale + by).tolist()) for n in SMEAR.nuclei]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not GeoJSON"),
        (json.dumps(DRAWN)[:900], "not GeoJSON"),
        ({"name": "settings"}, "not GeoJSON"),
        ([DRAWN[0] | {"geometry": {"type": "Point", "coordinates": [1, 2]}}], "points or lines"),
        ([], "holds no outlines"),
        ([*DRAWN, annotation(ring(SMEAR.nuclei[0]), "Tumor")], 'class "Tumor"'),
        ([*DRAWN, annotation(ring(Ellipse(50, 50, 4000)))], "class an outline that is no nucleus"),
        (moved(scale=UM), "Check the scale"),
        (moved(by=(0, 900)), "beyond the picture"),
        (moved(by=(24, 20)), "follow an edge"),
        (DRAWN[:3], "hold 3 nuclei, and the image shows about 20"),
    ],
)
def test_a_wrong_file_is_rejected_with_its_cause(corrected, content, cause):
    with pytest.raises(CaseError, match=cause):
        EXTRACTOR.extract(corrected(content))


def test_a_folder_of_pictures_takes_a_folder_of_files_named_after_them(image, corrected, tmp_path):
    single, folder = corrected(DRAWN).files["nuclei_outlines"], tmp_path / "pictures"
    folder.mkdir()
    for name in ("a.png", "b.png"):
        (folder / name).write_bytes(image.read_bytes())
    features = EXTRACTOR.extract(Inputs({"image": folder, "nuclei_outlines": tmp_path}))
    assert features.values["n_nuclei"] == 40
    assert features.notes[0].startswith("20 nuclei were taken")
    with pytest.raises(CaseError, match="can outline one picture, and the case has 2"):
        EXTRACTOR.extract(Inputs({"image": folder, "nuclei_outlines": single}))
    single.rename(tmp_path / "c.geojson")
    with pytest.raises(CaseError, match="not named after"):
        EXTRACTOR.extract(Inputs({"image": folder, "nuclei_outlines": tmp_path}))


def test_a_rejected_case_is_drawn_with_its_outlines(image):
    shapes = json.loads(exported(Inputs({"image": image}), Features()))["features"]
    kinds = [shape["properties"]["classification"]["name"] for shape in shapes]
    assert kinds == ["Nucleus"] * 20 + ["Thick clump"]


def in_brown(folder, seed):
    """Naked nuclei in a stain that looks like blood to the packaged network."""
    nuclei = sheet(np.random.default_rng(seed), (50, 50), 24, area_um2=40, gap_um=3)
    Image.fromarray(replace(Smear(100, 100), red_cells=nuclei, stain=2).draw(UM)).save(
        folder / f"{seed}.png"
    )
    (folder / f"{seed}.geojson").write_text(json.dumps([annotation(ring(n)) for n in nuclei]))
    return {"image": folder / f"{seed}.png", "nuclei_outlines": folder / f"{seed}.geojson"}


@pytest.mark.slow
def test_it_learns_a_new_stain_from_two_pictures_and_keeps_the_old(tmp_path, image):
    options, new = TeachingOptions(steps=60), Inputs({"image": in_brown(tmp_path, 9)["image"]})
    with pytest.raises(CaseError, match="too few measurable nuclei: 0"):
        EXTRACTOR.extract(new)
    with pytest.raises(InputError, match="no training case has a usable file"):
        EXTRACTOR.learn_outliner([], [], options, SerialExecutor())
    examples = [EXTRACTOR.outline_example(Inputs(in_brown(tmp_path, n)), options) for n in (1, 2)]
    outliner = EXTRACTOR.learn_outliner(examples, [0, 1], options, SerialExecutor())
    taught = EXTRACTOR.with_networks(outliner=outliner)
    values = taught.extract(new).values
    assert values["n_nuclei"] == 24
    assert values["nuclear_area_um2_mean"] == pytest.approx(40, rel=0.1)
    assert taught.extract(Inputs({"image": image})).values["n_nuclei"] == 20
