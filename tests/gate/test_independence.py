"""Copies of training patients, under whatever name, are never judged."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.flows.studies import Files, clinical_study, patients, spoken
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.linkage import SplitCase, erase_patient
from thyroflow.registry.splits import record_splits, recorded_splits
from thyroflow.tasks.synthetic import ultrasound


def renamed(table, prefix="copy-"):
    return table.assign(patient_id=prefix + table.patient_id, case_id=prefix + table.case_id)


def held_out(files):
    with StudyContext.open(files.study).read() as tx:
        return {
            name for (kind, name), held in recorded_splits(tx).items() if held and kind == "patient"
        }


def judged(report):
    return {cells["patient_id"] for cells in report.evidence.cells}


def test_the_own_cohort_is_left_out_whatever_its_ids(files, reports):
    cohort = patients(400, 0)
    plain = api.validate(files.study, cohort)
    assert not any("--separate-ids" in note for note in plain.notes)
    for table in (cohort, cohort[["patient_id", "age", "sex", "size_mm", "tirads", "malignant"]]):
        waived = api.validate(files.study, table, separate_ids=True)
        assert judged(reports[-1]) == held_out(files)
        assert any("--separate-ids was used" in note for note in reports[-1].notes)
        assert not waived.checks[0].applies
    api.validate(files.study, renamed(cohort).assign(site="B", platelets=0))
    assert judged(reports[-1]) == {f"copy-{name}" for name in held_out(files)}


@pytest.mark.parametrize("second", ["{}", "other-{}"])
def test_noise_with_each_row_twice_is_not_promoted(tmp_path, second):
    rng = np.random.default_rng(0)
    names = [f"x{n}" for n in range(8)]
    noise = pd.DataFrame(rng.normal(size=(200, 8)), columns=names).assign(malignant=[0, 1] * 100)
    twice = [noise.assign(patient_id=noise.index.map(form.format)) for form in ("{:07}", second)]
    files = clinical_study(tmp_path, pd.concat(twice), covariates=names)
    files.edit("repeats = 3", 'learner = "svm"\nrepeats = 1')
    result = api.train(files.study, promote=True)
    assert not result.promoted and result.auc.low < 0.5
    assert any(note.startswith("200 patient IDs count as another") for note in result.notes)
    held = held_out(files)
    assert all((f"{n:07}" in held) == (second.format(n) in held) for n in range(200))


def test_twins_that_were_split_keep_their_sides_and_are_not_judged(tmp_path, reports):
    cohort = patients(400, 0)
    twins = renamed(cohort.drop_duplicates("patient_id").head(30))
    files = clinical_study(tmp_path, pd.concat([cohort, twins]))
    sides = {("patient", name): True for name in twins.patient_id}
    sides |= {("patient", name.removeprefix("copy-")): False for name in twins.patient_id}
    with StudyContext.open(files.study).register().write() as tx:
        record_splits(tx, sides)
    result = api.train(files.study)
    assert held_out(files) >= set(twins.patient_id)
    assert result.cases.left_out == 30 and judged(reports[-1]).isdisjoint(twins.patient_id)


def test_a_cohort_with_new_pseudonyms_keeps_its_sides(files):
    before = held_out(files)
    files.save("cohort.csv", renamed(patients(400, 0)))
    api.train(files.study)
    assert held_out(files) == before | {f"copy-{name}" for name in before}


def test_a_ledger_without_rows_takes_them_from_the_cohort(files, reports):
    context, copy = StudyContext.open(files.study), renamed(patients(400, 0))
    with context.write() as tx:
        erase_patient(tx, lambda _: True)
        assert not tx.rows(SplitCase)
    away = (files.folder / "cohort.csv").rename(files.folder / "away.csv")
    assert "known only by ID" in spoken(
        "validate", files.study, "--cases", files.save("copy.csv", copy)
    )
    away.rename(files.folder / "cohort.csv")
    api.validate(files.study, copy)
    assert judged(reports[-1]) == {f"copy-{name}" for name in held_out(files)}


@pytest.mark.slow
def test_pictures_saved_again_under_new_ids_are_left_out(tmp_path):
    files, table = Files.new(tmp_path), ultrasound.generate(tmp_path, 50, 0)
    files.save("cohort.csv", table)
    files.write(
        'outcome = "malignant"',
        method="ultrasound-radiomics",
        more='[model]\nlearner = "logistic"\nrepeats = 1\n[holdout]\nshare = 0.1',
    )
    api.train(files.study)
    copies = renamed(table.head(12)).drop(columns=["age", "sex", "site"])
    for column in copies.columns.intersection(["image", "mask", "thyroid_mask", "muscle_mask"]):
        for row, name in copies[column].items():
            picture, is_image = Image.open(tmp_path / name), column == "image"
            copies.loc[row, column] = saved = f"{row}-{column}.{'jpg' if is_image else 'png'}"
            how = Image.Resampling.BILINEAR if is_image else Image.Resampling.NEAREST
            picture.resize([2 * side for side in picture.size], how).save(tmp_path / saved)
    copies[copies.columns.intersection(["xmin", "ymin", "xmax", "ymax"])] *= 2
    copies["pixel_mm"] /= 2
    result = api.validate(files.study, files.save("copies.csv", copies))
    trained = ~table.patient_id.head(12).isin(held_out(files))
    assert (result.cases.left_out, result.cases.rejected) == (trained.sum(), 0)
