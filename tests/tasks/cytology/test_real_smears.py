"""Segmentation against public reference masks, through the GeoJSON that users get.

Dice is asserted on the halves that nothing was fitted on. `pytest -s -m "not long"` on this file
prints the figures that the docs give.
"""

# ruff: noqa: T201

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import spearmanr

from benchmarks.nuclei import dice_of, found_in
from benchmarks.nuclei_data import pictures
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.evaluation.auc import auc
from thyroflow.tasks.learners.stepwise import Stepwise


@pytest.mark.parametrize(
    ("name", "count", "least"),
    [("romanowsky", 25, 0.937), ("rapid-stain", 50, 0.9), ("monuseg", 6, 0.75)],
)
def test_dice(data, name, count, least):
    dice = [dice_of(one, found_in(one)[1]) for one in pictures(data, name, held_out=True)]
    print(f"{name}: Dice {np.mean(dice):.3f}")
    assert len(dice) == count
    assert np.mean(dice) >= least


@pytest.fixture(scope="module")
def herlev(data):
    """The held-out cells."""
    folder, rows = data / "cytology-herlev", []
    for picture in pictures(data, "herlev", held_out=True):
        features, labels = found_in(picture)
        matched = np.bincount(labels[picture.mask() == 2], minlength=2)[1:].argmax() + 1
        row = {"dice": dice_of(picture, labels), "matched": (labels == matched).sum()}
        rows.append({"case_id": picture.path.stem, **row, **features.values})
    published = pd.read_csv(folder / "published_measurements.csv")
    areas = published.set_index(published["ID"].str[:-4])["Kerne_A"]
    cases = pd.read_csv(folder / "cases.csv")
    return cases.assign(published=cases["case_id"].map(areas)).merge(pd.DataFrame(rows))


@pytest.mark.slow
def test_herlev_dice_and_areas(herlev):
    rho = spearmanr(herlev["matched"], herlev["published"]).statistic
    print(f"Dice {herlev['dice'].mean():.3f}; Spearman {rho:.3f}, with rejected cells as area 0")
    assert len(herlev) == 307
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


def thyroid(data, name):
    """Its features, its table, and the red level at each nucleus's centre."""
    path = data / "cytology-thyroid-fna" / f"{name}.png"
    features = Cytomorphometry(um_per_px=0.2, min_nuclei=5).extract(Inputs({"image": path}))
    table = NucleusTable.of(features.arrays, 5)
    centres = table.nuclei["centre_um"] / 0.2
    red = np.asarray(Image.open(path))[centres.imag.astype(int), centres.real.astype(int), 0]
    pale = red >= 90
    print(f"{name}: {(~pale).sum()} dark, {pale.sum()} pale, {pale[table.measured].sum()} measured")
    return features.values, table, red


@pytest.mark.parametrize(
    ("name", "fewest", "most"),
    [("11_19456-66560", 34, 48), ("11_25600-130048", 13, 18), ("11_27648-58368", 30, 55)],
)
def test_thyroid_sheets_among_blood_and_colloid(data, name, fewest, most):
    """The ranges are model-labelled, from looking at the fields. All their nuclei are dark."""
    values, _, red = thyroid(data, name)
    assert (red >= 90).sum() <= 1, "blood was taken for nuclei"
    assert values["unresolved_share"] < 0.1
    assert fewest <= (red < 90).sum() <= most


def test_a_crowded_thyroid_group_is_measured_at_its_edge(data):
    """Model-labelled: the centres in pixels of five nuclei at the edge, and the dark middle."""
    values, table, red = thyroid(data, "16384-86016")
    centres = table.nuclei["centre_um"][table.measured] / 0.2
    for edge in (142 + 295j, 112 + 312j, 320 + 280j, 372 + 298j, 92 + 608j):
        assert abs(centres - edge).min() < 15
    assert abs(table.blocks["centre_um"] / 0.2 - (250 + 360j)).min() < 35
    assert 0 < values["unresolved_share"] < 0.5
    assert red[table.measured].max() < 90
    assert table.nuclei["circularity"].min() > 0.4, "the group's rim was taken for a nucleus"
