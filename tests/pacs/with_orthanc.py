"""Nights against a real Orthanc. test_orthanc.py runs these in a network namespace."""

import time
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from pydicom.uid import JPEG2000Lossless, RLELossless, generate_uid
from skimage.measure import points_in_poly

from tests.pacs import reading
from tests.pacs.examinations import NAME, PIXEL_MM, Visit, promote
from tests.pacs.orthanc import PASSWORD, Orthanc, certificates, https
from tests.pacs.reading import case_of, risk, standing, superseded, validated
from thyroflow.flows import api
from thyroflow.flows.steps.pacs_check import check_pacs
from thyroflow.infra.pacs import dicomweb
from thyroflow.tasks.core.extractor import Inputs

BOX = ["xmin", "ymin", "xmax", "ymax"]


def compressed(dataset, syntax):
    copy = deepcopy(dataset)
    copy.compress(syntax, generate_instance_uid=False)
    return copy


def test_an_ultrasound_examination_goes_from_the_pacs_to_its_report(us, pacs, protocol):
    us.connect(pacs, protocol)
    visit, other = Visit(), Visit(description="US Abdomen")
    first, second = visit.measured(), visit.measured()
    again = deepcopy(first)
    again.SOPInstanceUID, again.InstanceNumber = generate_uid(), 20
    pacs.store(
        first, compressed(second, JPEG2000Lossless), again, *visit.unmeasured(), other.measured()
    )

    night = us.night()
    assert (night.scored, night.rejected, night.abstained) == (2, 0, 0)
    assert night.left_out == {"no_callipers": 1, "not_b_mode": 1, "cine": 1, "duplicate": 1}
    rows = us.files.outbox()
    assert set(zip(rows.patient_id, rows.accession_number, rows.study_uid, strict=True)) == {
        (visit.patient_id, visit.accession, visit.uid)
    }
    assert pacs.reports() == []

    row = rows.iloc[0]
    us.confirm(row.case_id)
    (report,) = pacs.reports()
    shown = validated(report)
    assert (report.StudyInstanceUID, report.PatientID) == (visit.uid, visit.patient_id)
    assert len(pacs.ask("GET", "/studies").json()) == 2
    assert risk(report) == pytest.approx(row.risk, abs=1e-6)
    assert reading.numbers(report, "threshold") == [pytest.approx(100 * row.threshold, abs=1e-4)]
    for words in (
        row.call.capitalize(),
        "malignant = 1",
        "research software",
        '"Algorithm Version")="1"',
    ):
        assert words in shown
    ((image, points),) = reading.contours(report)
    assert image == first.SOPInstanceUID
    low, high = np.reshape(row[BOX].to_numpy(float), (2, 2))
    assert np.hypot(*((2 * points - low - high) / (high - low)).T) == pytest.approx(1, abs=0.005)
    assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx(list(row[BOX]), abs=0.1)
    (long,), (short,) = (reading.numbers(report, code) for code in ("103339001", "103340004"))
    assert (long, short) == pytest.approx((high - low) * PIXEL_MM, abs=0.1)
    assert (long, short) == pytest.approx((9, 7), abs=1.2)
    assert NAME not in str(report)

    pacs.store(visit.measured())
    late = us.night()
    assert (late.scored, late.left_out) == (1, {})
    assert us.night(rescore=True).scored == 3
    assert len(pacs.reports()) == 1
    assert us.holds(NAME) == []
    listed = api.examinations(us.files.study)
    assert (listed.states, listed.reports) == ({"scored": 3}, {"sent": 1, "not yet sent": 2})


def test_a_ct_waits_for_its_masks_and_covariates_and_gets_them_back(ct, pacs, protocol, tmp_path):
    ct.connect(pacs, protocol)
    visit = Visit(description="CT neck, THYROID")
    phases, row = visit.ct(tmp_path, structure_set=protocol == "dimse")
    pacs.store(*(each for slices, _, _ in phases.values() for each in slices))
    assert ct.night().left_out == {"no_mask": 28}
    assert ct.staged() == []
    pacs.store(*(mask for _, mask, _ in phases.values()))
    night = ct.night()
    assert (night.scored, night.without_covariates) == (0, 1)

    ct.table("readings.csv", {"Accession number": visit.accession, "TIRADS": row.tirads})
    (scored,) = ct.night().table.itertuples()
    exported = pd.DataFrame([row]).assign(age=50)
    for column in exported.filter(regex="(unenhanced|arterial)_(image|mask)"):
        exported[column] = str(tmp_path / row[column])
    assert scored.risk == pytest.approx(
        api.score(ct.files.study, exported, record=False).table.risk[0], abs=1e-6
    )

    ct.confirm()
    (report,) = pacs.reports(StudyInstanceUID=visit.uid, PatientID=visit.patient_id)
    validated(report)
    assert risk(report) == pytest.approx(scored.risk, abs=1e-6)
    for slices, _, voxels in phases.values():
        centres = np.argwhere(np.ones(voxels.shape[1:]))[:, ::-1] + 0.5
        for one, plane in zip(slices, voxels, strict=True):
            own = [points for uid, points in reading.contours(report) if uid == one.SOPInstanceUID]
            inside = (
                sum((points_in_poly(centres, points) for points in own), np.zeros(len(centres))) % 2
            )
            assert (inside.reshape(plane.shape) == plane).all()


def test_a_new_score_a_void_and_a_rollback_each_supersede_what_was_sent(ct, pacs, tmp_path):
    ct.connect(pacs, "dicomweb", "review = false\n")
    promote(ct.files)
    visit = Visit(description="Thyroid")
    pacs.store(*visit.outlined_ct(tmp_path))
    said = []

    def latest():
        (report,) = standing(pacs.reports())
        assert superseded(report) == [each.SOPInstanceUID for each in said[-1:]]
        said.append(report)
        return validated(report)

    for tirads in (3, 5):
        ct.table("readings.csv", {"accession_number": visit.accession, "tirads": tirads})
        (row,) = ct.night().table.itertuples()
        assert '"Algorithm Version")="2"' in latest()
        assert risk(said[-1]) == pytest.approx(row.risk, abs=1e-6)
    api.rollback(ct.files.study, "to see the reports follow")
    assert "the version that gave it was withdrawn" in latest()
    assert risk(said[-1]) is None
    promote(ct.files)
    ct.night()
    assert '"Algorithm Version")="3"' in latest()
    assert risk(said[-1]) is not None
    pacs.kill()
    assert "Reports wait for the next run" in api.void(ct.files.study, row.case_id).notes[0]
    pacs.start()
    ct.night()
    assert "its score was voided" in latest()
    ct.night()
    assert (len(pacs.reports()), ct.alerts().get(("pacs_down", "sending"))) == (5, None)


def test_another_patient_with_the_same_accession_number_gets_nothing(ct, pacs, protocol, tmp_path):
    ct.connect(pacs, protocol, "review = false\n")
    own = Visit(description="Thyroid")
    twin = Visit(description="Thyroid", accession=own.accession)
    for visit in (twin, own):
        pacs.store(*visit.outlined_ct(tmp_path))
    row = {"accession_number": own.accession, "tirads": 5}
    ct.table("readings.csv", row)
    night = ct.night()
    assert (night.scored, night.rejected, pacs.reports()) == (0, 2, [])
    assert "Add a patient_id column" in night.table.reason[0]

    ct.table("readings.csv", row | {"patient_id": own.patient_id})
    assert list(ct.night().table.query("status == 'scored'").patient_id) == [own.patient_id]
    assert [(r.PatientID, r.StudyInstanceUID) for r in pacs.reports()] == [
        (own.patient_id, own.uid)
    ]


def test_reports_follow_corrections_in_the_pacs(us, pacs, protocol):
    us.connect(pacs, protocol)
    moved, unseen, doubled, misfiled, source = (Visit() for _ in range(5))
    stray, picture, twice = misfiled.measured(), source.measured(), doubled.measured()
    pacs.store(
        moved.measured(), unseen.measured(), twice, stray, *misfiled.unmeasured()[:1], picture
    )
    cases = us.night().table.set_index("patient_id").case_id
    us.confirm(cases[moved.patient_id], cases[misfiled.patient_id])

    pacs.refile(moved.uid, "merged-1")
    pacs.refile(unseen.uid, "merged-2")
    twice.PatientID = "somebody-else"
    pacs.store(twice)
    pacs.delete(stray)
    # Before any night has seen the changes.
    us.confirm(cases[unseen.patient_id], cases[doubled.patient_id])
    assert len(pacs.reports()) == 2
    assert us.alerts()["reports_held", "other_patient"].startswith("2 reports are held back")

    copy = Visit()
    pacs.store(copy.picture(picture.pixel_array))
    assert sorted(us.night().table.patient_id) == ["merged-1", "merged-2", copy.patient_id]
    voided = us.files.outbox().query("reason_code == 'voided'").patient_id
    assert sorted(voided) == sorted(each.patient_id for each in (moved, unseen, misfiled))
    assert sorted((r.PatientID, risk(r)) for r in standing(pacs.reports())) == [
        ("merged-1", None),
        (misfiled.patient_id, None),
    ]
    assert ("examinations_held", "disputed") in us.alerts()

    us.confirm()
    with_risk = sorted(r.PatientID for r in standing(pacs.reports()) if risk(r))
    assert with_risk == ["merged-1", "merged-2"]
    assert us.alerts()["reports_held", "same_picture"].startswith("2 reports")
    api.void(us.files.study, cases[source.patient_id])
    assert [case_of(r).split("-")[0] for r in pacs.reports(StudyInstanceUID=copy.uid)] == [
        copy.patient_id
    ]
    assert (
        pacs.reports(StudyInstanceUID=source.uid)
        == pacs.reports(StudyInstanceUID=doubled.uid)
        == []
    )


def test_no_examination_is_lost_to_limits_outages_or_empty_answers(
    us, pacs, protocol, monkeypatch, tmp_path
):
    us.connect(pacs, protocol, f"since = {Visit(days_ago=30).day:%Y-%m-%d}\nlate_days = 2\n")
    visits = [Visit(days_ago=20) for _ in range(5)]
    pacs.store(*(visit.measured() for visit in visits), Visit(days_ago=40).measured())
    pacs.kill()
    with pytest.raises(api.ServiceError, match=r"Examinations wait in the PACS.*does not answer"):
        us.night()
    assert [key for key in us.alerts() if key[0] in ("pacs_down", "failed_run")] == [
        ("pacs_down", "fetching")
    ]

    # Another store, which is empty, and then no right to search.
    pacs.start(StorageDirectory=str(tmp_path / "empty"))
    assert us.night().scored == 0
    pacs.restart(
        DicomModalities={},
        RegisteredUsers={"thyroflow": PASSWORD} if protocol == "dimse" else {"x": "y"},
    )
    with pytest.raises(api.ServiceError, match=r"AE title THYROFLOW|knows THYROFLOW|HTTP 401"):
        us.night()

    monkeypatch.setattr(dicomweb, "PAGE", 2)
    pacs.restart(LimitFindResults=3)
    assert sorted(us.night().table.accession_number) == sorted(visit.accession for visit in visits)
    assert not any(kind == "pacs_down" for kind, _ in us.alerts())

    pacs.restart(StorageDirectory=str(tmp_path / "empty"))
    assert us.night().scored == 0
    assert "lists none of the 5" in us.alerts()["examinations_held", "empty"]
    assert set(us.files.outbox().status) == {"scored"}
    us.files.edit(r"(?s)\[pacs\].*", "")
    us.night()
    assert ("examinations_held", "empty") not in us.alerts()


def test_an_examination_that_is_still_arriving_waits(us, pacs, monkeypatch):
    us.connect(pacs, "dicomweb")
    visit = Visit()
    pacs.store(visit.measured())
    with monkeypatch.context() as patch:
        patch.setattr(
            "thyroflow.flows.steps.intake.fetching.sleep", lambda _: pacs.store(visit.measured())
        )
        night = us.night()
    assert (night.scored, night.waiting) == (0, 1)
    assert us.night().scored == 2


def test_copies_go_when_their_time_is_up_and_when_their_patient_is_forgotten(us, pacs):
    us.connect(pacs, "dicomweb")
    gone, stays = Visit(), Visit()
    pacs.store(gone.measured(), stays.measured())
    cases = us.night().table.set_index("patient_id").case_id
    us.confirm(cases[gone.patient_id])
    assert len(us.staged()) == 2
    forgotten = api.forget(us.files.study, gone.patient_id.upper())
    assert "The PACS keeps the 1 reports" in forgotten.notes[-1]
    pacs.store(gone.measured())
    assert (us.night().scored, len(us.staged())) == (0, 1)
    assert us.holds(gone.patient_id, gone.accession, gone.uid) == []

    us.schedule("staging_days = 1e-6")
    time.sleep(0.1)
    for _ in range(2):
        assert (us.night().out, us.staged()) == (None, [])
    us.confirm()
    assert len(pacs.reports(PatientID=stays.patient_id)) == 1


def test_tables_name_examinations_in_place_of_files(us, pacs, protocol, tmp_path):
    us.connect(pacs, protocol)
    one, several, twin = Visit(), Visit(), Visit()
    pictures = [one.measured(), several.measured(), several.measured()]
    other = Visit(accession=twin.accession)
    pacs.store(*pictures, *one.unmeasured(), twin.measured(), other.measured())
    box = dict(zip(BOX, (72, 62, 128, 108), strict=True))
    rows = [
        {"accession_number": one.accession},
        {"image": pictures[2].SOPInstanceUID, **box},
        {"image": several.accession, "instance_number": 2, **box},
        {"study_uid": several.uid},
        {"accession_number": twin.accession},
        {"accession_number": "unknown"},
    ]
    table = pd.DataFrame(rows).assign(case_id=list("abcdef"), outline_confirmed="yes")
    scores = api.score(us.files.study, table).table
    assert list(scores.status) == ["scored"] * 3 + ["rejected"] * 3
    assert list(scores.patient_id[:3]) == [one.patient_id, several.patient_id, several.patient_id]
    assert scores.risk[1] == scores.risk[2]
    for reason, words in zip(
        scores.reason[3:], ("callipers on 1, 2", "names 2 examinations", "no such"), strict=True
    ):
        assert words in reason
    wrong = pd.DataFrame([rows[0]] * 2).assign(patient_id=[several.patient_id, one.patient_id])
    assert "under another patient" in api.score(us.files.study, wrong).table.reason[0]

    pacs.kill()
    assert list(api.score(us.files.study, table[:3]).table.risk) == list(scores.risk[:3])
    api.forget(us.files.study, several.patient_id)
    assert us.holds(several.patient_id, several.uid) == []


def test_a_cohort_of_accession_numbers_trains_as_its_exported_files_do(ct, pacs, tmp_path):
    ct.connect(pacs, "dicomweb")
    visits, rows = [Visit() for _ in range(4)], []
    for visit in visits:
        phases, row = visit.ct(ct.files.folder)
        pacs.store(
            *(compressed(e, RLELossless) for slices, _, _ in phases.values() for e in slices)
        )
        pacs.store(*(mask for _, mask, _ in phases.values()))
        rows.append(
            row.filter(regex=r"^(?!.*(repeat|second))").to_dict()
            | {"patient_id": visit.patient_id, "accession_number": visit.accession}
        )
    exported = pd.concat(
        [pd.read_csv(ct.files.folder / "cohort.csv"), pd.DataFrame(rows)], ignore_index=True
    )
    named = exported.copy()
    named.loc[named.accession_number.notna(), named.filter(regex="image|mask").columns] = None
    features = []
    for table in (exported, named):
        ct.files.save("cohort.csv", table)
        cases = ct.context.cohort.cases[-4:]
        inputs = [Inputs({name: Path(file) for name, file in c.files.items()}) for c in cases]
        features.append(
            pd.DataFrame([ct.context.extractor.extract(each).values for each in inputs])
        )
    assert len(ct.staged()) == 4 * (2 * 15 + 1)
    counts = api.train(ct.files.study).cases
    assert counts.training + counts.validation == len(named)
    pd.testing.assert_frame_equal(*features, rtol=1e-6)


def test_check_tries_the_connection_and_tls_verifies_both_ends(us, protocol, tmp_path):
    tls = certificates(tmp_path / "tls")
    with Orthanc(tmp_path / "orthanc", tls) as pacs, https(tls):
        us.connect(pacs, protocol, "review = false\n")
        pacs.store(Visit().measured(), Visit(description="US Neck").measured())
        notes = " ".join(check_pacs(us.context))
        for words in ("2 US examinations", "selects 1", '"US Neck"', "An image was retrieved"):
            assert words in notes
        assert us.staged() == []
        assert (us.night().scored, len(pacs.reports())) == (1, 1)

        settings = us.home / "settings.toml"
        settings.write_text(settings.read_text().replace("ca.crt", "stranger.crt"))
        with pytest.raises(api.ServiceError, match="pacs_ca"):
            api.check(us.files.study)


def test_each_public_scanner_file_gets_a_row_or_a_reason(us, pacs, protocol, data):
    us.connect(pacs, protocol)
    for path in sorted((data / "ultrasound-dicom").glob("*.dcm")):
        pacs.store(Visit().stamp(pydicom.dcmread(path)))
    night = us.night()
    assert (night.scored, len(night.table) + sum(night.left_out.values())) == (0, 5)
