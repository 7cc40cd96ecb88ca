"""Forgetting a patient, and voiding a score. test_home.py forgets one who has images."""

import hashlib

import pandas as pd

from tests.flows.marks import holders
from tests.flows.studies import cli, clinical_study, new_cases, patients
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.outcomes import Diagnosis
from thyroflow.registry.splits import recorded_splits
from thyroflow.registry.study_events import patient_digest, study_events


def test_the_digest_of_a_forgotten_id_never_changes():
    expected = hashlib.sha256(b"nodules\nab7").hexdigest()
    assert {patient_digest("nodules", each) for each in ("AB 007", "ab7")} == {expected}


def test_forgotten_patients_are_erased_and_stay_out(home, tmp_path):
    def marked(table, mark):
        return table.assign(patient_id=mark + table.patient_id, case_id=mark + table.case_id)

    cohort, later = marked(patients(400, 0), "kq3"), marked(patients(12, 1), "kq3")
    files = clinical_study(tmp_path, cohort)
    api.train(files.study, promote=True)
    context = StudyContext.open(files.study)
    with context.read() as tx:
        sides = {
            held: key for (kind, key), held in recorded_splits(tx).items() if kind == "patient"
        }
    trained, held_out, scored = sides[False], sides[True], later.patient_id[0]
    own = later[later.patient_id == scored]
    files.save("inbox/all.csv", later)
    files.save(f"inbox/{scored}.csv", own)
    files.save(f"inbox/{scored} old.csv", own.drop(columns="age"))
    delivered = api.score_inbox(files.study).out
    api.outcomes(files.study, files.save(f"{scored} and others.csv", later))
    api.train(files.study)
    api.promote(files.study, override=f"as {scored} showed")
    (files.folder / f"inbox/{scored} old.csv").unlink()
    assert all(holders(home.path, each) for each in (trained, held_out, scored))

    assert (
        "Nothing was erased" in cli("forget", files.study, "--patient", "nobody", code=2)["error"]
    )
    # The team has deleted this one from its table already.
    files.save("cohort.csv", cohort[cohort.patient_id != held_out])
    results = {
        each: cli("forget", files.study, "--patient", each.upper())
        for each in (trained, held_out, scored)
    }
    assert results[trained]["trained_on"] == [1, 2]
    assert results[trained]["files"] == [str(files.folder / "cohort.csv")]
    assert (results[held_out]["trained_on"], results[held_out]["judged_on"]) == ([], [1, 2])
    assert results[scored]["files"] == sorted(
        [str(delivered)]
        + [f"{tmp_path}/{name}.csv" for name in ("inbox/all", f"inbox/{scored}")]
        + [f"{tmp_path}/{scored} and others.csv"]
    )
    assert cli("forget", files.study, "--patient", trained)["trained_on"] == [1, 2]

    files.save("cohort.csv", cohort)
    again = api.score_inbox(files.study, rescore=True)
    assert (len(again.table), again.forgotten) == (len(later) - len(own), 2 * len(own))
    direct = api.score(files.study, later).table
    assert list(direct.case_id) == list(later.case_id)
    assert list(direct.reason.str.contains("forgotten")) == list(later.patient_id == scored)
    counts = api.retrain(files.study).trained.counts
    assert counts["in the table"] == (~cohort.patient_id.isin([trained, held_out])).sum()
    assert counts["added from scoring"] == len(later) - len(own)
    with context.read() as tx:
        assert [event.kind for event in study_events(tx)] == ["forgotten"] * 3
    for each in (trained, held_out, *own.case_id, scored):
        assert holders(home.path, each) == []


def test_a_voided_score_is_withdrawn_and_its_case_can_be_filed_anew(champion):
    files, cases = champion, patients(3, 1).drop_duplicates("patient_id").head(2)
    case, wrong = cases.case_id.iloc[0], cases.patient_id.iloc[0]
    files.save("inbox/1.csv", cases)
    api.score_inbox(files.study)
    api.outcomes(files.study, cases)
    files.save("inbox/2.csv", cases.head(1).assign(patient_id="right"))
    assert api.score_inbox(files.study).rejected == 1

    result = cli("void", files.study, case, "--reason", "wrong patient")
    assert (result["patient_id"], result["outcomes_dropped"]) == (wrong, 1)
    cli("void", files.study, case, code=2)
    cli("void", files.study, "unknown", code=2)
    assert api.score_inbox(files.study).scored == 1
    rows = files.outbox().query("case_id == @case")
    assert list(zip(rows.patient_id, rows.status, strict=True)) == [
        (wrong, "scored"),
        ("right", "rejected"),
        (wrong, "rejected"),
        ("right", "scored"),
    ]
    assert "voided" in rows.reason.iloc[2]
    assert pd.isna(rows.risk.iloc[2])

    with StudyContext.open(files.study).read() as tx:
        assert [row.case_id for row in tx.rows(Diagnosis)] == [cases.case_id.iloc[1]]
        assert [(e.kind, e.subject, e.reason) for e in study_events(tx)] == [
            ("voided", case, "wrong patient")
        ]
    assert api.train(files.study, promote=True).counts["added from scoring"] == 1
    assert wrong not in set(api.score_inbox(files.study, rescore=True).table.patient_id)

    by_hand = new_cases(1, 2)
    api.score(files.study, by_hand)
    assert cli("void", files.study, by_hand.case_id[0])["out"] is None
    assert api.score_inbox(files.study).out is None
