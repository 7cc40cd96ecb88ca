"""With nothing left out: `serve`, its schedule, the gate, workers, and the console."""

import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.console.clients import PASSWORD, post, sign_in, words
from tests.flows.studies import serving
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from tests.pacs.examinations import NAME, Visit, ct_study, ultrasound_study
from tests.pacs.orthanc import PROTOCOLS
from tests.pacs.reading import risk, validated
from tests.pacs.sites import Site
from thyroflow.flows import api
from thyroflow.flows.commands.worklist import Selection, worklist
from thyroflow.registry.automatic_outlines import gives_automatic


def test_examinations_are_fetched_scored_confirmed_and_reported(pacs, tmp_path, monkeypatch):
    home = new_home(tmp_path / "home").path
    monkeypatch.setenv("THYROFLOW_HOME", str(home))
    with api.services():
        us = Site(ultrasound_study(tmp_path / "us", 140), home)
        ct = Site(ct_study(tmp_path / "ct"), home)
    with us.context.read() as tx:
        assert gives_automatic(tx, 1)
    api.add_user("reviewer", "reviewer", PASSWORD)
    for site in (us, ct):
        site.connect(pacs, PROTOCOLS[0])

    visits = []
    for protocol in PROTOCOLS:
        (home / "settings.toml").write_text(pacs.settings(protocol))
        neck, scan = Visit(description="CT thyroid"), Visit()
        visits += [neck, scan]
        pacs.store(scan.measured(), scan.measured(), *scan.unmeasured())
        pacs.store(*neck.outlined_ct(tmp_path))
        ct.table(f"{protocol}.csv", {"accession_number": neck.accession, "tirads": 4})
        # A minute that is missed while the servers start is caught up with.
        due = datetime.now(UTC) + timedelta(minutes=1)
        for site in (us, ct):
            site.files.edit(r'score = ".*"', f'score = "{due.minute} {due.hour} * * *"')

        with serving(home, us.files.study, ct.files.study) as (_, announced):
            client = httpx.Client(base_url=announced["console_url"], trust_env=False, timeout=300)
            assert sign_in(client, "reviewer").status_code == 303
            for site, visit, count in ((us, scan, 2), (ct, neck, 1)):
                eventually(lambda s=site, n=count: _drafts(s) == n, 900)
                assert pacs.reports(StudyInstanceUID=visit.uid) == []
                cases = worklist(site.context, Selection(), visit.patient_id).cases
                for case in cases:
                    page = f"/studies/{site.files.name}/cases/{case.id}"
                    assert post(client, f"{page}/confirm").status_code == 303
                    assert "Report for the PACS: sent" in words(client.get(page))
                reports = pacs.reports(StudyInstanceUID=visit.uid, PatientID=visit.patient_id)
                assert all(map(validated, reports))
                assert sorted(map(risk, reports)) == pytest.approx(
                    sorted(c.risk for c in cases), abs=1e-6
                )

    assert len(pacs.reports()) == 6
    assert us.holds(NAME) == []
    identifiers = [each for v in visits for each in (v.patient_id, v.accession, v.uid)]
    assert {name.partition("-")[0] for name in us.holds(*identifiers)} == {"ledger.db"}


def _drafts(site):
    time.sleep(1)
    return api.examinations(site.files.study).reports.get("not yet sent")
