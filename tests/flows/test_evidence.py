"""Small cohorts, `predictions`, `compare`, views of a nodule, and an equation with no cohort."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from tests.browser import visit
from tests.flows.studies import Files, checks, cli, clinical_study, patients, read, spoken
from thyroflow.flows import api

pytestmark = pytest.mark.usefixtures("home")

COMPARATOR = Path(__file__).parents[1] / "tasks/evaluation/reference/comparator.R"


def numbers(result):
    return json.loads(Path(result["report"]).with_name("metrics.json").read_text())


def predictions(files, *more):
    cli("predictions", files.study, "--out", files.folder / "risks.csv", *more)
    return pd.read_csv(files.folder / "risks.csv", dtype={"case_id": str, "patient_id": str})


def auc(rows):
    rows = rows.dropna(subset="risk")
    return roc_auc_score(rows.outcome, rows.risk)


@pytest.mark.slow
def test_a_small_cohort_is_cross_validated_until_later_patients_can_judge(tmp_path):
    first = patients(120, 0)
    files = clinical_study(tmp_path, first, more="[holdout]\nshare = 0\n")
    one = cli("train", files.study, "--promote")
    assert one["promoted"] and one["cases"]["training"] == one["cases"]["validation"] == len(first)
    assert numbers(one)["evidence"] == "cross-validation"
    rows = predictions(files)
    assert list(rows)[:5] == ["case_id", "patient_id", "split", "outcome", "risk"]
    assert set(rows.split) == {"training"} and auc(rows) == approx(one["auc"]["value"])
    merged = rows.merge(first, on="case_id", suffixes=("", "_given"))
    assert len(merged) == len(first) and merged.age.equals(merged.age_given.astype(float))
    # They are not the risks of the version, which has seen them all.
    own = api.score(files.study, first).table.set_index("case_id").risk[rows.case_id]
    assert np.nanmedian(np.abs(own.to_numpy() - rows.risk)) > 0.005

    # A worse model meets the champion's out-of-fold risks, also when it is gated again.
    files.edit(r"covariates = .*", 'covariates = ["age"]')
    two = cli("train", files.study, "--promote", code=3)
    assert checks(two)["champion"] == "fail"
    compared = numbers(two)["metrics"]["compared.champion.auc"]
    assert compared == approx(one["auc"]["value"], abs=0.02)
    assert "too few to compare" in cli("compare", files.study, 1, 2, code=2)["error"]
    cli("rollback", files.study, "--reason", "a test")
    again = cli("promote", files.study, "--version", 2, code=3)
    assert numbers(again)["auc"] == numbers(two)["auc"]

    later = patients(400, 1)
    files.save("cohort.csv", pd.concat([first, later]))
    files.edit(r"covariates = .*", 'covariates = ["age", "sex", "size_mm", "tirads"]')
    three = cli("train", files.study)
    rows = predictions(files)
    held = rows[rows.split == "holdout"]
    assert numbers(three)["evidence"] == "hold-out" and set(held.case_id) <= set(later.case_id)
    assert auc(held) == approx(three["auc"]["value"]) and len(rows) == len(first) + len(later)

    found = cli("compare", files.study, 2, 3)
    assert found["left_out"] == len(first) and 0.9 * len(held) < found["cases"] <= len(held)
    assert found["second"]["auc"]["value"] == approx(auc(held), abs=0.01)
    assert "Version 3 ranks them better" in spoken("compare", files.study, 2, 3)
    table = cli("compare", files.study, 2, 3, "--cases", files.folder / "cohort.csv")
    assert table["auc_difference"] == approx(found["auc_difference"])
    assert "no version 9" in cli("compare", files.study, 1, 9, code=2)["error"]


def test_views_of_a_nodule_get_one_risk_and_are_judged_once(tmp_path):
    nodules = patients(400, 0).assign(nodule_id=lambda table: table.case_id)
    second = nodules.assign(case_id=nodules.case_id + "b", size_mm=nodules.size_mm * 1.2)
    files = clinical_study(tmp_path, pd.concat([nodules, second]))
    trained = cli("train", files.study, "--promote")
    held = predictions(files).query("split == 'holdout'")
    assert trained["cases"]["validation"] == held.nodule_id.nunique() == len(held) / 2
    assert auc(held.drop_duplicates("nodule_id")) == approx(trained["auc"]["value"])

    views = pd.concat([nodules[:1], second[:1]]).drop(columns="malignant")
    apart = api.score(files.study, views.drop(columns="nodule_id")).table.risk
    assert apart[0] != apart[1]
    assert api.score(files.study, views).table.risk.tolist() == approx([apart.mean()] * 2)


def test_an_equation_scores_a_few_cases_without_a_cohort(tmp_path):
    model = '[model]\nlearner = "equation"\nintercept = -1\n[model.coefficients]\nage = 0.02\n'
    rest = '"sex=F" = -0.5\n[thresholds]\nrules = ["fixed:0.45"]'
    files = Files.new(tmp_path).write('outcome = "malignant"', more=model + rest)
    assert '"sex=other" = 0' in cli("train", files.study, code=2)["error"]
    files.edit('"sex=F"', '"sex=M" = 0\n"sex=F"')
    said = spoken("train", files.study, "--promote", code=3)
    assert "--override" in said and "cohort.csv" in said
    cli("promote", files.study, "--override", "It is published.")

    new = {"case_id": list("abcd"), "age": [50, 50, 50, None], "sex": ["m", "F", "female", "M"]}
    table = files.save("inbox/new.csv", pd.DataFrame(new).assign(patient_id=list("abcd")))
    cli("score", files.study, table, "--out", tmp_path / "scores.csv")
    scores = read(tmp_path / "scores.csv")
    assert scores.risk[:2].tolist() == approx([0.5, 1 / (1 + np.exp(0.5))])
    assert scores.call[:2].tolist() == ["positive", "negative"] and scores.risk[2:].isna().all()
    cli("score", files.study)
    for command in (["status"], ["explain", "a"], ["retrain"], ["history"]):
        cli(command[0], files.study, *command[1:])
    assert "not fitted here" in cli("predictions", files.study, "--out", "x.csv", code=2)["error"]
    judged = api.validate(files.study, patients(200, 0))
    assert judged.cases.validation == len(patients(200, 0))


@pytest.mark.slow
def test_the_comparison_with_tirads_on_duke_agrees_with_proc(data, tmp_path, record_property):
    if not shutil.which("Rscript"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("R with pROC is not installed")
    files = Files.new(tmp_path, "public").write(
        'outcome = "Cancer"\ncolumns = {case_id = "ID", patient_id = "Patient"}\n'
        'covariates = ["Age", "Length", "CompositionPts", "EchogenicityPts", "ShapePts", '
        '"EchogenicFociPts", "MarginPts"]',
        table=data / "clinical-duke/nodules.csv",
        more="[model]\nrepeats = 10\n[report]\ncompare = {TotalPoints = 4}\n"
        'subgroups = [{column = "Age", cuts = [55]}, "Length", "Composition"]',
    )
    trained = cli("train", files.study)
    assert len(predictions(files)) + trained["cases"]["rejected"] == 981
    said = subprocess.check_output(["Rscript", COMPARATOR, tmp_path / "risks.csv"])
    expected, metrics = json.loads(said), numbers(trained)["metrics"]
    record_property(
        "measured",
        (trained["report"], expected, {k: v for k, v in metrics.items() if "comparator" in k}),
    )
    assert expected.pop("cases") == metrics["cases.validation"] - metrics["cases.abstained"]
    assert {name: metrics[f"comparator.TotalPoints.{name}"] for name in expected} == approx(
        expected
    )
    found = visit(Path(trained["report"]))
    assert (found.errors, found.requests) == ([], []) and "Against TotalPoints" in found.text
