"""A failure or a withdrawal follows the model, and a promotion can take two people."""

import pytest

from tests.flows.studies import checks, cli, clinical_study, patients, spoken
from thyroflow.flows import api
from thyroflow.flows.commands.versions import set_aside
from thyroflow.flows.context import StudyContext
from thyroflow.registry.actor import PREFECT, Actor
from thyroflow.registry.versions import trained_on

SEED = ("repeats = 3", "repeats = 3\nseed = 5")
ANOTHER_MODEL = ('"tirads"]', '"tirads", "neutrophils", "lymphocytes"]')


def inverted(seed=4):
    return patients(200, seed).eval("malignant = 1 - malignant")


def alerts(files):
    return [alert.kind for alert in api.status(files.study).alerts]


def test_a_failed_cohort_stops_every_later_version_until_it_is_set_aside(files):
    table = files.save("site.csv", inverted())
    cli("validate", files.study, "--cases", table, code=3)
    for edit in (("repeats", "repeats"), SEED, ANOTHER_MODEL):
        files.edit(*edit)
        result = cli("train", files.study, "--promote", code=3)
        assert (result["verdict"], result["champion"]) == ("fail", 1)
        assert checks(result["elsewhere"][0])["discrimination"] == "fail"
        assert alerts(files) == ["failed_validation"]
    assert "site.csv, which version 1 failed" in spoken("check", files.study)
    with pytest.raises(api.InputError, match=r"\(site\.csv\)"):
        set_aside(files.study, "cohort.csv", "a slip")
    assert set_aside(files.study, str(table), "miscoded").challenger == 4
    assert api.promote(files.study).promoted and alerts(files) == []
    aside = [e for e in api.history(files.study).events if e.kind == "set aside"]
    assert [event.reason for event in aside] == ["miscoded"]
    api.validate(files.study, table)
    assert alerts(files) == ["failed_validation"]


def test_a_version_trained_before_the_failure_meets_the_cohort_too(files):
    files.edit(*ANOTHER_MODEL)
    assert api.train(files.study).objection is None
    api.validate(files.study, inverted(), version=1)
    assert api.status(files.study).challenger is None
    assert not api.promote(files.study).promoted


def test_a_new_name_for_the_outcome_does_not_escape_a_failed_cohort(tmp_path):
    files = clinical_study(tmp_path)
    api.train(files.study)
    api.validate(files.study, inverted())
    files.save("cohort.csv", patients(400, 0).rename(columns={"malignant": "cancer"}))
    files.edit("malignant", "cancer")
    assert "set-aside" in api.train(files.study, promote=True).refusal


def test_less_evidence_does_not_replace_a_failure(files):
    other = inverted()
    with StudyContext.open(files.study).read() as tx:
        trained = sorted(name for _, name in trained_on(tx, 1))
    other["patient_id"] = [trained[number] for number in other.patient_id.factorize()[0]]
    assert api.validate(files.study, other, separate_ids=True).verdict == "fail"
    again = api.validate(files.study, other)
    assert (again.verdict, again.cases.validation) == ("insufficient", 0)
    assert api.history(files.study).versions[0].verdict == "fail"
    assert alerts(files) == ["failed_validation"]


def test_a_withdrawn_model_does_not_come_back(files):
    assert api.train(files.study, promote=True).promoted
    assert api.rollback(files.study, "harmful").champion is None
    assert "withdrawn for good" in spoken("check", files.study)
    for edit in (("repeats", "repeats"), SEED, (r'"age", "sex"', '"sex", "age"')):
        files.edit(*edit)
        said = spoken("train", files.study, "--promote", code=3)
        assert "same model as version 1" in said and "thyroflow promote" not in said
    files.save("cohort.csv", patients(400, 0).iloc[1:])
    assert "same model" in api.train(files.study, promote=True).refusal
    assert api.status(files.study).champion is None
    assert "overrode" in api.promote(files.study, override="the feed was at fault").override
    files.edit(*ANOTHER_MODEL)
    assert api.train(files.study).objection is None


def test_a_rollback_passes_over_a_champion_that_has_failed_since(files):
    files.edit(*ANOTHER_MODEL)
    assert api.train(files.study, promote=True).promoted
    api.validate(files.study, inverted(), version=1)
    with pytest.raises(api.InputError, match="no longer"):
        api.rollback(files.study, "sent twice", version=1)
    assert api.rollback(files.study, "why").champion is None


def test_a_promotion_takes_two_different_people(tmp_path):
    files = clinical_study(tmp_path, more="[gate]\napprovals = 2")
    first = api.train(files.study, promote=True)
    assert not first.promoted and "has approved" in first.refusal
    assert cli("promote", files.study, code=3)["awaiting_approval"]
    assert not api.promote(files.study, actor=PREFECT).promoted
    files.edit("approvals = 2", "approvals = 1")
    assert not api.promote(files.study, override="in a hurry").promoted
    assert api.promote(files.study, actor=Actor("second"), reason="read it").promoted
    events = [(e.kind, e.reason) for e in api.history(files.study).events if e.user == "second"]
    assert events == [("approved", "read it"), ("promoted", "read it")]


def test_a_typed_reason_is_in_no_report_and_loosened_limits_are_beside_each_verdict(
    tmp_path, reports
):
    files = clinical_study(tmp_path, more="[gate]\nmin_auc = 0.5\nmin_patients = 500")
    loosened = "loosened: min_auc = 0.5 (default 0.6)."
    assert loosened in spoken("train", files.study, code=3)
    assert loosened in spoken("promote", files.study, "--override", "for Mrs Secret")
    said = spoken(
        "validate", files.study, "--cases", files.save("site.csv", patients(99, 2)), code=3
    )
    assert loosened in said and "n/a          champion" in said
    assert loosened in spoken("history", files.study)
    notes = " ".join(reports[-1].notes)
    assert "overrode" in notes and "Secret" not in notes
