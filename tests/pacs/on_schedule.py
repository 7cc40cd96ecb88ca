"""With the real `serve`: its schedule, Prefect, MLflow, workers, and the console."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.console.clients import PASSWORD, post, sign_in, words
from tests.flows.studies import serving
from tests.infra.homes import new_home
from tests.infra.processes import eventually
from tests.pacs.examinations import NAME, Visit, ct_study, ultrasound_study
from tests.pacs.reading import risk, validated
from tests.pacs.sites import Site
from thyroflow.flows import api
from thyroflow.flows.commands.worklist import Selection, worklist
from thyroflow.registry.versions import all_verdicts
from thyroflow.tasks.evaluation.verdict import Verdict


@pytest.fixture
def sites(tmp_path, monkeypatch):
    home = new_home(tmp_path / "home").path
    monkeypatch.setenv("THYROFLOW_HOME", str(home))
    with api.services():
        return Site(ultrasound_study(tmp_path / "us"), home), Site(ct_study(tmp_path / "ct"), home)


def _let_outlines_pass(site):
    """A cohort this small cannot show the gate that its outliner is good."""
    with site.context.write() as tx:
        for verdict in all_verdicts(tx):
            passed = replace(verdict.result.automatic, verdict=Verdict.PASS)
            verdict.result = verdict.result.model_copy(update={"automatic": passed})


def test_examinations_are_fetched_scored_confirmed_and_reported(sites, pacs, protocol, tmp_path):
    us, ct = sites
    _let_outlines_pass(us)
    api.add_user("reviewer", "reviewer", PASSWORD)
    neck, scan = Visit(description="CT thyroid"), Visit()
    pacs.store(scan.measured(), scan.measured(), *scan.unmeasured(), *neck.outlined_ct(tmp_path))
    ct.table("readings.csv", {"accession_number": neck.accession, "tirads": 4})
    # A minute that is missed while the servers start is caught up with.
    due = datetime.now(UTC) + timedelta(minutes=1)
    for site in sites:
        site.connect(pacs, protocol)
        site.files.edit(r'score = ".*"', f'score = "{due.minute} {due.hour} * * *"')

    with serving(us.home, us.files.study, ct.files.study) as (_, announced):
        client = httpx.Client(base_url=announced["console_url"], trust_env=False, timeout=300)
        assert sign_in(client, "reviewer").status_code == 303
        for site, visit, count in ((ct, neck, 1), (us, scan, 2)):
            eventually(lambda s=site, n=count: _drafts(s) == n, 900)
            assert pacs.reports(StudyInstanceUID=visit.uid) == []
            cases = worklist(site.context, Selection(), visit.patient_id).cases
            for case in cases:
                page = f"/studies/{site.files.name}/cases/{case.id}"
                assert post(client, f"{page}/confirm").status_code == 303
                assert "Report for the PACS: sent" in words(client.get(page))
            reports = pacs.reports(StudyInstanceUID=visit.uid, PatientID=visit.patient_id)
            assert all(map(validated, reports))
            risks = sorted(case.risk for case in cases)
            assert sorted(map(risk, reports)) == pytest.approx(risks, abs=1e-6)

    assert len(pacs.reports()) == 3
    assert us.holds(NAME) == []
    identifiers = [each for v in (neck, scan) for each in (v.patient_id, v.accession, v.uid)]
    assert {name.partition("-")[0] for name in us.holds(*identifiers)} == {"ledger.db"}


def _drafts(site):
    time.sleep(5)
    return api.examinations(site.files.study).reports.get("not yet sent")
