import re
import tomllib

import pandas as pd
import pytest

from tests.tasks.study.studies import TABLE, refusal, save, with_column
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
