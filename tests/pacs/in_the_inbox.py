"""DICOM files in the inbox. test_orthanc.py runs these with the others, to train only once."""

import os
import shutil
import time

from pydicom.uid import JPEG2000Lossless

from tests.pacs.examinations import NAME, Visit
from tests.pacs.with_orthanc import compressed
from thyroflow.flows import api


def test_dropped_files_need_no_table(us):
    visit, listed, nameless = Visit(), Visit(), Visit().measured()
    picture, nameless.PatientID = visit.measured(), ""
    us.drop(NAME, picture, *visit.unmeasured(), nameless)
    (us.files.folder / "inbox" / "cut.dcm").write_bytes(b"")
    (us.files.folder / "inbox" / "notes.txt").write_text("Not an image.")
    assert (us.night().out, us.staged()) == (None, [])

    us.schedule("dicom = true")
    us.drop("listed", own := listed.measured())
    row = {"case_id": "own", "patient_id": "p", "age": 40, "sex": "F"}
    us.table("listed.csv", row | {"image": f"listed/{own.SOPInstanceUID[-12:]}"})
    night = us.night()
    assert sorted(night.table.patient_id) == ["p", visit.patient_id]
    assert night.left_out == dict.fromkeys(
        ("no_ids", "unreadable", "no_callipers", "not_b_mode", "cine"), 1
    )
    view = us.present(visit)
    assert (view.inputs["age"], view.inputs["sex"], view.score.risk > 0) == ("50", "F", True)

    us.drop("again", compressed(picture, JPEG2000Lossless))
    night = us.night()
    assert (night.out, night.left_out) == (None, {"duplicate": 1})
    shutil.rmtree(us.files.folder / "inbox" / NAME)
    assert us.night().out is None
    assert us.holds(NAME) == []

    picture.PatientID = "corrected"
    us.drop("corrected", picture)
    night = us.night()
    assert (night.out, night.left_out) == (None, {"disputed": 1})
    shutil.rmtree(us.files.folder / "inbox" / "again")
    assert list(us.night().table.patient_id) == ["corrected"]
    assert list(us.files.outbox().query("reason_code == 'voided'").patient_id) == [visit.patient_id]

    api.forget(us.files.study, "corrected")
    assert (us.night().left_out, us.staged(), us.holds("corrected-")) == ({"forgotten": 1}, [], [])


def test_covariates_are_joined_kept_corrected_and_waited_for(ct, tmp_path):
    ct.schedule("dicom = true")
    visit, never = Visit(accession="00123"), Visit()
    for each in (visit, never):
        ct.drop("ct", *each.outlined_ct(tmp_path))
    # A spreadsheet has dropped the zeros, and nothing says that this is the same number.
    ct.table("old.csv", {"accession_number": 123, "tirads": 3})
    assert ct.night().without_covariates == 2

    row = {"accession_number": 123, "patient_id": visit.patient_id}
    ct.table("old.csv", row | {"tirads": 3}, row | {"tirads": 4})
    (reason,) = ct.night().table.reason
    assert "old.csv row 2 and old.csv row 3 give it different tirads" in reason
    ct.table("old.csv", row | {"tirads": 3})
    os.utime(ct.files.folder / "inbox/old.csv", (time.time() - 60,) * 2)
    ct.table("new.csv", row | {"tirads": 5})
    assert ct.night().scored == 1
    (ct.files.folder / "inbox/new.csv").unlink()
    night = ct.night()
    assert (night.out, night.without_covariates, night.broken_tables) == (None, 1, ())

    ct.schedule("staging_days = 1e-6")
    (last,) = ct.night().table.itertuples()
    assert (last.patient_id, last.status, ct.staged()) == (never.patient_id, "rejected", [])
    assert "No table in the inbox gave its tirads" in last.reason


def test_each_public_scanner_file_gets_a_row_or_a_reason(us, data):
    us.schedule("dicom = true")
    shutil.copytree(data / "ultrasound-dicom", us.files.folder / "inbox" / "scanners")
    night = us.night()
    # Two have no patient ID. One is a power Doppler picture, one a loop, and one is obstetric.
    assert night.left_out == {"no_ids": 2, "not_b_mode": 1, "cine": 1, "no_callipers": 1}
    assert api.examinations(us.files.study).left_out == night.left_out
