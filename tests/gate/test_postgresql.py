"""A study's life on a PostgreSQL ledger, to a patient's erasure."""

import pytest

from tests.flows.studies import cli, clinical_study, patients
from tests.infra.team import HERE, postgres, program
from thyroflow.flows import api


@pytest.mark.slow
def test_a_forgotten_patient_is_in_no_dump(tmp_path, monkeypatch):
    with postgres() as server:
        monkeypatch.setenv("THYROFLOW_LEDGER_URL", url := server.database("ledger"))

        def dump():
            HERE.must(program("pg_dump"), url, "--file", tmp_path / "dump.sql")
            return (tmp_path / "dump.sql").read_text()

        cohort, later = patients(400, 0), patients(12, 1)
        files = clinical_study(tmp_path, cohort)
        api.train(files.study, promote=True)
        api.score_inbox(files.study)
        files.save("inbox/all.csv", later)
        api.score_inbox(files.study)
        api.outcomes(files.study, later)
        gone, kept = (cohort.patient_id[0], later.patient_id[0]), later.patient_id.iloc[-1]
        assert all(patient in dump() for patient in gone)
        for patient in gone:
            cli("forget", files.study, "--patient", patient)
        api.score_inbox(files.study, rescore=True)
        api.retrain(files.study)
        assert [patient in dump() for patient in (*gone, kept)] == [False, False, True]
