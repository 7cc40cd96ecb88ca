import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.tasks.study.studies import TABLE, refusal, save, with_column
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.images.ultrasound_masks import read_outline
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.study.template import propose_study
from thyroflow.tasks.synthetic.clinical import generate


def proposed(folder, table, method="clinical"):
    return save(folder, propose_study(method, table, folder / "study.toml"), "study.toml")


def keys(folder, table, method="clinical"):
    return tomllib.loads(proposed(folder, table, method).read_text("utf-8"))


def test_real_patients_in_a_titled_workbook_need_no_edit(tmp_path, data):
    frame = pd.read_csv(data / "clinical-xi2022" / "thyroid_clean.csv")
    rows = [["Thyroid nodules"], [], list(frame), *frame.to_numpy().tolist()]
    cohort = read_cohort(load_study(proposed(tmp_path, save(tmp_path, rows, "nodules.xlsx"))))
    assert len({case.patient_id for case in cohort.cases}) == 724
    assert sum(case.outcome for case in cohort.cases) == 819
    assert set(cohort.schema.covariates) == set(frame) - {"id", "mal"}
    assert cohort.schema.categorical == ("site", "echo_strength", "composition")


@pytest.mark.parametrize(
    ("method", "table", "covariates"),
    [
        ("ct-nomogram", "ct-lidc/cases.csv", ("diameter_mm", "calcification", "spiculation")),
        ("ultrasound-radiomics", "ultrasound-ddti/cases.csv", ("age", "sex", "n_outlines")),
    ],
)
def test_real_imaging_tables_need_no_edit(tmp_path, data, method, table, covariates):
    cohort = read_cohort(load_study(proposed(tmp_path, data / table, method)))
    assert cohort.schema.covariates == covariates
    assert all(set(case.files) == {"image", "mask"} and not case.problem for case in cohort.cases)


def test_cases_are_not_assumed_to_be_patients(tmp_path, data):
    path = proposed(tmp_path, data / "ultrasound-tn5000/external.csv", "ultrasound-radiomics")
    assert "one_case_per_patient" in refusal(read_cohort, load_study(path))
    text = path.read_text("utf-8").replace(
        "# one_case_per_patient = false", "one_case_per_patient = true"
    )
    cohort = read_cohort(load_study(save(tmp_path, text, "study.toml")))
    assert (len(cohort.cases), cohort.schema.covariates) == (304, ())


def test_what_is_no_covariate_is_left_out(tmp_path):
    frame = generate(tmp_path, 60, 0).rename(columns={"patient_id": "MRN", "case_id": "Nodule no."})
    frame = frame.assign(
        surgeon=[f"name {row}" for row in frame.index],
        seen=pd.date_range("2024-01-01", periods=len(frame)),
        stage=frame["malignant"].map({0: "none", 1: "I"}),
        malignant=frame["malignant"].map({0: "Benign", 1: "Malignant"}),
        **{'TSH "mU/L"': frame["age"] / 10},
    )
    path = proposed(tmp_path, save(tmp_path / "my tables", frame.to_csv()))
    spec = load_study(path).cohort
    assert spec.columns == {"patient_id": "MRN", "case_id": "Nodule no."}
    assert (spec.outcome, spec.positive, tuple(spec.ordinal)) == (
        "malignant",
        ("Malignant",),
        ("tirads",),
    )
    assert spec.covariates == (
        *("age", "sex", "size_mm", "tirads", "neutrophils", "lymphocytes", "platelets"),
        'TSH "mU/L"',
    )
    assert "stage (gives the outcome away" in path.read_text("utf-8").replace("\n##", "")


def test_an_unclear_label_or_outcome_is_left_to_the_user(tmp_path):
    table = with_column("pathology", "ABABA")
    path = proposed(tmp_path, save(tmp_path, table))
    assert 'DECIDE: the column has "A", "B"' in path.read_text("utf-8")
    assert "Set positive" in refusal(read_cohort, load_study(path))
    two = save(tmp_path, with_column("metastasis", [0, 1, 0, 1, 0]))
    assert "[cohort] outcome is missing" in refusal(load_study, proposed(tmp_path, two))


def test_image_columns_and_phases(tmp_path):
    table = with_column("ROI file", ["m.nrrd"] * 5, with_column("CT", ["a/b.nii.gz"] * 5))
    found = keys(tmp_path, save(tmp_path, table), "ct-nomogram")
    assert found["cohort"]["columns"] == {"image": "CT", "mask": "ROI file"}
    table = with_column("arterial_mask", "abcde", with_column("arterial_image", "abcde"))
    assert keys(tmp_path, save(tmp_path, table), "ct-nomogram")["features"] == {
        "phases": ["arterial"]
    }


@pytest.mark.parametrize("method", NAMES)
def test_every_default_shown_is_the_default(tmp_path, method):
    path = proposed(tmp_path, save(tmp_path, TABLE), method)
    plain = load_study(path)
    text = re.sub(r"(?m)^# (\w+ = .+)$", r"\1", path.read_text("utf-8"))
    assert load_study(save(tmp_path, text, "study.toml")).model_dump(
        serialize_as_any=True
    ) == plain.model_dump(serialize_as_any=True)


def test_without_a_table(tmp_path):
    found = keys(tmp_path / "Small nodules", None)
    assert (found["name"], found["cohort"]["table"]) == ("small-nodules-clinical", "cases.xlsx")
    assert 'Did you mean "clinical"?' in refusal(proposed, tmp_path, None, "clinic")


@pytest.mark.parametrize(("cancers", "holdout"), [(30, {"share": 0}), (100, {})])
def test_a_small_cohort_is_cross_validated(tmp_path, cancers, holdout):
    rows = [[row, row % 7, int(row < cancers)] for row in range(300)]
    table = save(tmp_path, [["patient_id", "age", "malignant"], *rows])
    assert keys(tmp_path, table)["holdout"] == holdout


BOX = {"xmin": 30, "ymin": 20, "xmax": 90, "ymax": 70}
CORNERS = [[30, 20], [90, 20], [80, 70], [30, 70]]
SIZE = "<size><width>128</width><height>128</height></size>"
OUTLINES = {
    "*.json": json.dumps({"shapes": [{"label": "n", "points": CORNERS, "shape_type": "polygon"}]}),
    "../Annotations/*.xml": f"<annotation>{SIZE}<object><name>n</name><bndbox>"
    + "".join(f"<{key}>{value}</{key}>" for key, value in BOX.items())
    + "</bndbox></object></annotation>",
    "../annotations.xml": '<annotations><image name="scans/a.1.png" width="128" height="128">'
    '<polygon label="n" points="30,20;90,20;80,70;30,70"/></image></annotations>',
}


@pytest.mark.parametrize("way", OUTLINES)
def test_outline_files_beside_the_images_are_offered_and_read(tmp_path, way):
    table = save(tmp_path, with_column("image", ["scans\\a.1.png"] * 5))
    save(tmp_path / "scans", "<settings/>", "a.1.xml")
    assert "outlines" not in keys(tmp_path, table, "ultrasound-radiomics")["cohort"]
    outline = (tmp_path / "scans" / way.replace("*", "a.1")).resolve()
    save(outline.parent, OUTLINES[way], outline.name)
    pixels = np.random.default_rng(0).integers(40, 200, (128, 128), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "scans/a.1.png")
    study = load_study(proposed(tmp_path, table, "ultrasound-radiomics"))
    assert study.cohort.outlines == way
    files = {name: Path(file) for name, file in read_cohort(study).cases[0].files.items()}
    assert files["mask"] == outline
    drawn = read_outline(files["mask"], read_scan(files["image"], None))
    if "Annotations" in way:
        assert drawn == pytest.approx(tuple(BOX.values()), abs=1)
    else:
        assert drawn.sum() == pytest.approx(2750, rel=0.05)


def test_doubtful_columns_are_pointed_out(tmp_path):
    rng, outcome = np.random.default_rng(0), np.arange(400) < 100
    frame = pd.DataFrame({"record_id": range(400), "malignant": outcome, "form_complete": 2})
    frame["size"] = np.r_[rng.gamma(3, 6, 390).round(1), [999] * 10]
    frame["count"] = rng.choice(["1", "2", "3", "10-May", ">10"], 400)
    frame["foci"] = np.where(rng.random(400) < 0.4, np.where(outcome, "none", ""), "punctate")
    frame["bethesda"] = np.where(
        outcome, rng.choice(["V", "VI"], 400), rng.choice(["I", "II"], 400)
    )
    path = proposed(tmp_path, save(tmp_path, frame.to_csv(index=False)))
    spec, text = load_study(path).cohort, path.read_text("utf-8").replace("\n##", "")
    assert (spec.covariates, spec.categorical) == (("size", "count", "bethesda"), ("count",))
    assert (list(spec.ordinal), spec.columns) == (["bethesda"], {"patient_id": "record_id"})
    for remark in (
        "999 in size",
        "bethesda gives the outcome away",
        'foci (gives the outcome away: "none"',
    ):
        assert remark in text
