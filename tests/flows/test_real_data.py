"""The public data sets, from a study file to a verdict and scores."""

import pandas as pd
import pytest

from tests.flows.real import absolute
from tests.flows.studies import Files, checks, cli, read
from thyroflow.flows import api


def test_a_workbook_with_a_title_needs_five_commands_and_no_edit(data, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(data / "clinical-xi2022/thyroid_clean.csv")
    with pd.ExcelWriter("xi2022.xlsx") as workbook:
        table.to_excel(workbook, index=False, startrow=2)
        workbook.sheets["Sheet1"]["A1"] = "Thyroid nodules, 2010 to 2012"
    cli("init", "clinical", "xi2022.xlsx")
    assert cli("check", "study.toml")["patients"] == 724
    assert 0.80 <= cli("train", "study.toml", "--promote")["auc"]["value"] <= 0.88
    scores = read(cli("score", "study.toml", "xi2022.xlsx")["out"])
    assert len(scores) == 1232
    assert (scores.status == "scored").mean() > 0.99
    assert cli("status", "study.toml")["champion"] == 1


@pytest.mark.slow
def test_tn5000_passes_and_its_external_copies_are_left_out(data, home, tmp_path, record_property):
    folder = data / "ultrasound-tn5000"
    files = Files.new(tmp_path, "public").write(
        'outcome = "malignant"\none_case_per_patient = true',
        method="ultrasound-radiomics",
        table=folder / "development.csv",
        more='[features]\nscale = "pixels"',
    )
    trained = api.train(files.study, promote=True)
    # A copy of a training image among the held-out cases would have been left out.
    assert (trained.promoted, trained.cases.left_out) == (True, 0)
    external = api.validate(files.study, folder / "external.csv")
    record_property("results", [each.model_dump_json() for each in (trained, external)])
    assert 0 < external.cases.left_out <= 23
    assert external.cases.left_out + external.cases.validation == 304
    assert external.auc.value >= 0.87
    assert external.cases.abstained <= 0.04 * external.cases.validation
    other_scanner = absolute(data / "ultrasound-ddti/cases.csv", "image", "mask").head(40)
    scores = api.score(files.study, other_scanner.drop(columns="patient_id")).table
    assert (scores.reason_code == "unfamiliar").mean() >= 0.9


@pytest.mark.slow
def test_ddti_trains_with_masks_age_and_sex(data, home, tmp_path, record_property):
    files = Files.new(tmp_path, "public").write(
        'outcome = "suspicious"\ncovariates = ["age", "sex"]',
        method="ultrasound-radiomics",
        table=data / "ultrasound-ddti/cases.csv",
        more='[features]\nscale = "pixels"',
    )
    result = api.train(files.study).model_dump(mode="json")
    record_property("results", result)
    assert result["cases"]["training"] + result["cases"]["validation"] >= 330
    assert [checks(result)[name] for name in ("replay", "sample", "coverage")] == ["pass"] * 3


@pytest.mark.slow
def test_herlev_goes_from_training_to_scores(data, home, tmp_path, record_property):
    table = data / "cytology-herlev/cases.csv"
    files = Files.new(tmp_path, "public").write(
        'outcome = "abnormal"\ncolumns = {patient_id = "field_id"}',
        method="cytomorphometry",
        table=table,
        more="[features]\num_per_px = 0.201\nmin_nuclei = 1",
    )
    trained = api.train(files.study, promote=True)
    record_property("results", trained.model_dump_json())
    assert trained.promoted
    assert trained.out_of_fold_auc >= 0.87
    scores = api.score(files.study, absolute(table, "image").head(20)).table
    assert (scores.status == "scored").sum() >= 17
