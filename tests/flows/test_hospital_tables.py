"""From `init` to a champion, with tables and outlines as hospitals have them."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.flows.studies import cli, new_cases, patients, read
from thyroflow.flows import api


def test_duke_needs_no_edit_and_no_column_that_tells_the_outcome(data, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init", "clinical", data / "clinical-duke/nodules.csv", "--out", "duke.toml")
    covariates = tomllib.loads(Path("duke.toml").read_text("utf-8"))["cohort"]["covariates"]
    # Calcs1 says "None" for cancers without foci, and is empty for benign nodules without them.
    telling = {"FNA", "FNA2", "SurgPath", "CancerType", "Invasion", "Calcs1"}
    assert "TotalPoints" in covariates and telling.isdisjoint(covariates)
    trained = cli("train", "duke.toml", "--promote")
    assert trained["promoted"] and 0.72 <= trained["auc"]["value"] <= 0.92


def test_bounds_and_logarithms_reach_the_report_and_the_scores(home, tmp_path, monkeypatch):
    def reported(table):
        sizes = [f"{size} mm" if size >= 6 else "<6 mm" for size in table.size_mm]
        return table.assign(size_mm=sizes)

    monkeypatch.chdir(tmp_path)
    reported(patients(400, 0)).to_csv("laboratory.csv", index=False)
    cli("init", "clinical", "laboratory.csv")
    study = Path("study.toml")
    text = study.read_text("utf-8").replace("# log = []", 'log = "size_mm"')
    study.write_text(text.replace("# repeats = 250", "repeats = 3"), "utf-8")
    page = Path(cli("train", study, "--promote")["report"]).read_text("utf-8")
    assert "read as the bound: size_mm" in page and "log(size_mm)" in page
    new = new_cases(3, 1)
    risks = [
        api.score(study, new.assign(case_id=new.case_id + str(n), size_mm=size)).table.risk.tolist()
        for n, size in enumerate(["<6 mm", 6, 30])
    ]
    assert risks[0] == risks[1] != risks[2] and not np.isnan(risks).any()


def outlined(folder, count, seed):
    """Synthetic nodules, the malignant ones darker, each with its labelme file."""
    rng, rows = np.random.default_rng(seed), ["patient_id,image,malignant"]
    (folder / "images").mkdir(parents=True)
    y, x = np.indices((128, 128))
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for row in range(count):
        name, radius = f"{seed}-{row}", rng.uniform(14, 24)
        echo = np.where(np.hypot(y - 56, x - 64) < radius, rng.normal(95 - 20 * (row % 2), 10), 130)
        pixels = (echo * rng.gamma(16, 1 / 16, echo.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"images/{name}.png")
        points = np.c_[64 + radius * np.cos(angles), 56 + radius * np.sin(angles)].tolist()
        shape = {"label": "nodule", "points": points, "shape_type": "polygon"}
        drawn = {
            "shapes": [shape],
            "imagePath": f"{name}.png",
            "imageHeight": 128,
            "imageWidth": 128,
        }
        (folder / f"images/{name}.json").write_text(json.dumps(drawn))
        rows.append(f"{name},images/{name}.png,{row % 2}")
    (folder / "outlined.csv").write_text("\n".join(rows))
    return folder / "outlined.csv"


@pytest.mark.slow
def test_labelme_files_beside_the_images_train_and_score(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init", "ultrasound-radiomics", outlined(tmp_path / "cohort", 100, 0))
    study = Path("study.toml")
    study.write_text(
        study.read_text("utf-8").replace('# scale = "mm"', 'scale = "pixels"'), "utf-8"
    )
    trained = api.train(study, promote=True)
    assert trained.cases.rejected == 0 and trained.out_of_fold_auc > 0.75
    new = outlined(tmp_path / "new", 10, 1)
    (tmp_path / "new/images/1-0.json").unlink()
    scores = read(cli("score", study, new)["out"])
    assert scores.status[0] == "rejected" and "1-0.json" in scores.reason[0]
    assert (scores.status == "scored").sum() >= 7
