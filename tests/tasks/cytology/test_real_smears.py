"""Segmentation against public reference masks, through the GeoJSON that users get.

`pytest -s -m "not long"` on this file prints the figures that the docs give.
"""

# ruff: noqa: T201

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import spearmanr
from skimage.draw import polygon2mask

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.cytology.geojson import geojson
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.evaluation.auc import auc
from thyroflow.tasks.learners.stepwise import Stepwise


def compare(image, mask, um_per_px):
    """Whole-image Dice, the best-matching nucleus's area and the features. Rejected is Dice 0."""
    truth = np.asarray(Image.open(mask)) == 2
    try:
        features = Cytomorphometry(um_per_px=um_per_px, min_nuclei=1).extract(
            Inputs({"image": image})
        )
    except CaseError:
        return {"dice": 0.0, "matched_um2": 0.0}
    shapes = json.loads(geojson(NucleusTable.of(features.arrays, 1), 0, um_per_px))["features"]
    nuclei = [shape for shape in shapes if shape["properties"]["objectType"] == "detection"]
    masks = np.array(
        [
            polygon2mask(truth.shape, np.fliplr(n["geometry"]["coordinates"][0]) - 0.5)
            for n in nuclei
        ]
    )
    found, matched = masks.any(axis=0), nuclei[(masks & truth).sum(axis=(1, 2)).argmax()]
    return {
        "dice": 2 * (found & truth).sum() / (found.sum() + truth.sum()),
        "matched_um2": matched["properties"]["measurements"]["area_um2"],
        **features.values,
    }


def test_romanowsky_dice(data):
    folder = data / "cytology-romanowsky"
    images = sorted((folder / "images").iterdir())
    dice = [compare(image, folder / "masks" / image.name, 0.1)["dice"] for image in images]
    print(f"Dice {np.mean(dice):.3f}; {np.mean(dice[1::2]):.3f} on the half not fitted on")
    assert len(dice) == 50
    assert np.mean(dice) >= 0.90


@pytest.fixture(scope="module")
def herlev(data):
    folder = data / "cytology-herlev"
    cases = pd.read_csv(folder / "cases.csv")
    rows = [compare(folder / c.image, folder / c.reference_mask, 0.201) for c in cases.itertuples()]
    published = pd.read_csv(folder / "published_measurements.csv")
    areas = published.set_index(published["ID"].str[:-4])["Kerne_A"]
    return cases.assign(published=cases["case_id"].map(areas)).join(pd.DataFrame(rows))


@pytest.mark.slow
def test_herlev_dice_and_areas(herlev):
    unfitted = herlev["field_id"].isin(np.unique(herlev["field_id"])[1::2])
    rho = spearmanr(herlev["matched_um2"], herlev["published"]).statistic
    print(f"Dice {herlev['dice'].mean():.3f}; {herlev['dice'][unfitted].mean():.3f} unfitted")
    print(f"Spearman {rho:.3f}, with rejected cells as area 0")
    assert herlev["dice"].mean() >= 0.86
    assert rho >= 0.85


@pytest.mark.slow
def test_herlev_features_tell_abnormal_cells(herlev):
    measured = herlev.dropna(subset="n_nuclei").reset_index(drop=True)
    table = measured.loc[:, "n_nuclei":]
    outcome = measured["abnormal"].to_numpy(bool)
    training = Labelled(
        Dataset(table, features=tuple(table)), outcome, pd.factorize(measured["field_id"])[0]
    )
    area_under = auc(outcome, Stepwise().fit(training, SerialExecutor()).out_of_fold.risk)
    print(f"out-of-fold AUC {area_under:.3f}; {len(herlev) - len(measured)} rejected")
    assert len(measured) > 0.9 * len(herlev)
    assert area_under >= 0.87


@pytest.mark.parametrize(
    ("name", "fewest", "most", "thick"),
    [
        ("11_19456-66560", 34, 48, False),
        ("11_25600-130048", 13, 18, False),
        ("11_27648-58368", 34, 55, False),
        ("16384-86016", 0, 12, True),
    ],
)
def test_thyroid_fields(data, name, fewest, most, thick):
    """The ranges are model-labelled, from looking at the fields. All their nuclei are dark."""
    path = data / "cytology-thyroid-fna" / f"{name}.png"
    features = Cytomorphometry(um_per_px=0.2, min_nuclei=1).extract(Inputs({"image": path}))
    assert fewest <= features.values["n_nuclei"] <= most
    assert any("too thick" in note for note in features.notes) == thick
    centres = NucleusTable.of(features.arrays, 1).nuclei["centre_um"] / 0.2
    red = np.asarray(Image.open(path))[centres.imag.astype(int), centres.real.astype(int), 0]
    assert red.max() < 90
