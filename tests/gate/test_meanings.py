"""An outcome, a unit or a name that changes is noticed, and a what-if is no training row."""

import re

import pandas as pd
import pytest

from tests.flows.studies import clinical_study, patients, spoken
from thyroflow.flows import api
from thyroflow.flows.commands.outcomes import retract
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps.cohort import assemble_cohort
from thyroflow.flows.steps.extraction import Extraction

LATER = patients(40, 1)


def automatic(files):
    files.edit("settle_seconds = 0", "settle_seconds = 0\nauto_promote = true")


def diagnosed(files, table=LATER):
    files.save("inbox/later.csv", table.drop(columns="malignant"))
    api.score_inbox(files.study)
    api.outcomes(files.study, table[["case_id", "malignant"]])


def from_scoring(files, column):
    context = StudyContext.open(files.study)
    cohort = assemble_cohort(context, Extraction(context.extractor, Workers(context.home, None)))
    return {c.case_id: c.values[column] for c in cohort.cases if c.case_id in set(LATER.case_id)}


def follow_the_advice(files):
    with pytest.raises(api.InputError, match="no longer match the cohort") as raised:
        api.retrain(files.study)
    assert str(raised.value) in api.check(files.study).obstacles
    line = re.search(r"write (.*), or exclude_versions", str(raised.value))[1]
    files.study.write_text(f"{files.study.read_text()}\n[scored]\n{line}\n")


@pytest.mark.parametrize("change", ["positive", "outcome", "coding"])
def test_a_version_that_predicts_something_else_is_not_promoted(tmp_path, change):
    cohort = patients(400, 0).eval("benign = 1 - malignant")
    files = clinical_study(tmp_path, cohort)
    automatic(files)
    assert api.retrain(files.study).champion == 1
    if change == "coding":
        files.save("cohort.csv", cohort.assign(malignant=cohort.benign))
    else:
        new = {"positive": 'outcome = "malignant"\npositive = 0', "outcome": 'outcome = "benign"'}
        files.edit('outcome = "malignant"', new[change])
    assert "could not be compared" in spoken("check", files.study)
    result = api.retrain(files.study)
    assert (result.champion, result.trained.verdict) == (1, "insufficient")
    assert "cannot be compared" in result.trained.checks[-1].detail
    site = patients(300, 2).eval("benign = 1 - malignant")
    assert api.validate(files.study, site).verdict != "pass"
    assert not api.promote(files.study).promoted


def test_a_converted_column_stops_retraining_and_does_not_beat_the_champion(files):
    automatic(files)
    diagnosed(files)
    files.save("cohort.csv", patients(400, 0).eval("size_mm = size_mm / 10").round(2))
    follow_the_advice(files)
    assert from_scoring(files, "size_mm") == pytest.approx(
        dict(zip(LATER.case_id, LATER.size_mm / 10, strict=True))
    )
    result = api.retrain(files.study)
    assert result.champion == 1 and "size_mm is 0.1 times" in result.trained.checks[-1].detail
    files.edit("factor = 0.1", "factor = 10")
    with pytest.raises(api.InputError, match=r"factor = 0\.1"):
        api.train(files.study)
    files.edit(r"convert = .*", "exclude_versions = [1]")
    assert api.train(files.study).counts["scored, and excluded under [scored]"] == len(LATER)


def test_a_feed_in_another_unit_stops_retraining_and_older_patients_do_not(files):
    diagnosed(files, LATER.eval("size_mm = size_mm / 10").round(2))
    with pytest.raises(
        api.InputError, match=r"their size_mm is about 1\.\d+, and the cohort's 1\d"
    ):
        api.retrain(files.study)
    diagnosed(files, LATER.eval("age = age + 25"))
    assert api.retrain(files.study).trained.counts["added from scoring"] == len(LATER)


def test_a_renamed_column_and_respelt_labels_keep_their_cases(files):
    diagnosed(files)
    cohort = patients(400, 0).rename(columns={"size_mm": "diameter"})
    files.save("cohort.csv", cohort)
    files.edit("size_mm", "diameter")
    follow_the_advice(files)
    assert from_scoring(files, "diameter") == dict(zip(LATER.case_id, LATER.size_mm, strict=True))
    words = {"F": "female", "M": "male"}
    files.save("cohort.csv", cohort.replace({"sex": words}))
    with pytest.raises(api.InputError, match='their sex is often "F", "M"'):
        api.retrain(files.study)
    rule = 'convert = [{ column = "sex", labels = { F = "female", M = "male" }, versions = 1 }]'
    files.edit(r"\[scored\]", f"[scored]\n{rule}")
    assert from_scoring(files, "sex") == dict(zip(LATER.case_id, LATER.sex.map(words), strict=True))


def test_a_what_if_is_no_training_row(files):
    fed, early, late = (LATER[row : row + 1] for row in (0, 10, 20))
    ages = dict(zip(LATER.case_id, LATER.age, strict=True))
    diagnosed(files, fed)
    api.score(files.study, pd.concat([early, late]))
    api.score(files.study, early.assign(age=21))
    recorded = api.outcomes(files.study, pd.concat([early, late])[["case_id", "malignant"]])
    assert [early.case_id.item() in line for line in recorded.not_for_training] == [True]
    api.score(files.study, pd.concat([fed, late]).assign(age=22))
    api.outcomes(files.study, late.eval("malignant = 1 - malignant")[["case_id", "malignant"]])
    real = {case: ages[case] for case in (fed.case_id.item(), late.case_id.item())}
    assert from_scoring(files, "age") == real
    assert not api.outcomes(files.study, early).not_for_training
    assert from_scoring(files, "age") == real | {early.case_id.item(): early.age.item()}


def test_an_outcome_is_retracted_and_one_against_the_cohort_is_reported(files):
    diagnosed(files)
    api.retrain(files.study)
    case = LATER.case_id[0]
    retract(files.study, case, "another nodule")
    assert set(from_scoring(files, "age")) == set(LATER.case_id[1:])
    with pytest.raises(api.InputError, match="no recorded outcome"):
        retract(files.study, case, "again")
    (event,) = (e for e in api.history(files.study).events if e.kind == "retracted")
    assert event.reason == "another nodule" and case not in event.detail
    assert api.outcomes(files.study, LATER).recorded == 1

    known = patients(400, 0).head(3)[["case_id", "malignant"]]
    known.loc[1, "malignant"] = 1 - known.malignant[1]
    (line,) = api.outcomes(files.study, known).contradicted
    assert "contradicts cohort.csv row 3" in line
