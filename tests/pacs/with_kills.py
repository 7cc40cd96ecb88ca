"""Nights during which Orthanc or the run is killed. Each night is forked from this process.

The moments are drawn within the time that the last whole night of that protocol took.
"""

import multiprocessing
import os
import random
import time
from collections import Counter

import torch

from tests.pacs.examinations import Visit
from tests.pacs.orthanc import PROTOCOLS
from tests.pacs.reading import case_of, risk, standing, validated
from thyroflow.flows import api
from thyroflow.registry import pacs_reports
from thyroflow.registry.examinations import all_examinations

KILLS = 50


def _night(site):
    try:
        site.night()
    except api.ServiceError:
        os._exit(3)
    os._exit(0)


def _begin(site):
    process = multiprocessing.get_context("fork").Process(target=_night, args=[site])
    process.start()
    return process


def _phase(site, visit):
    """How far the newest examination had come."""
    with site.context.read() as tx:
        own = [each for each in all_examinations(tx) if each.study_uid == visit.uid]
        if not (own and own[0].parts):
            return "listed" if own else "not listed"
        cases = {own[0].examination.case_id(part.item.uid) for part in own[0].parts}
        reports = [r for each in pacs_reports.reports_of(tx, cases).values() for r in each]
        return min((report.state.value for report in reports), default="staged")


def test_kills(us, pacs, record_property):
    torch.set_num_threads(1)
    us.connect(pacs, PROTOCOLS[0], "review = false\n")
    rng, pictures, struck, voided = random.Random(0), {}, Counter(), set()

    def arrive():
        visit = Visit()
        own = [visit.measured() for _ in range(rng.choice((1, 2)))]
        # Another patient's, under the same accession number, and not selected.
        twin = Visit(accession=visit.accession, description="US Abdomen")
        pacs.store(*own, visit.unmeasured()[0], twin.measured())
        pictures[visit.patient_id, visit.uid] = len(own)
        return visit

    for protocol in PROTOCOLS:
        (us.home / "settings.toml").write_text(pacs.settings(protocol))
        goal = struck.total() + KILLS // len(PROTOCOLS)
        # The first loads what all the forks then have.
        for _ in range(2):
            arrive()
            started = time.monotonic()
            us.night()
            seconds = time.monotonic() - started
        visit = arrive()
        while struck.total() < goal:
            run, victim, started = _begin(us), rng.choice(("run", "pacs")), time.monotonic()
            run.join(rng.uniform(0, seconds))
            if run.is_alive():
                (run if victim == "run" else pacs).kill()
                struck[protocol, victim, _phase(us, visit)] += 1
                run.join()
                assert run.exitcode in (0, 3, -9)
                if victim == "pacs":
                    pacs.start()
                seconds *= 1.05
            else:
                assert run.exitcode == 0
                seconds = time.monotonic() - started
            if _phase(us, visit) == "sent" or run.exitcode == 0:
                visit = arrive()
                if rng.random() < 0.3 and (
                    sent := [r for r in standing(pacs.reports()) if risk(r)]
                ):
                    # With the PACS out of reach, so that the withdrawal is a night's work.
                    (us.home / "settings.toml").write_text("")
                    voided.add(case := min(map(case_of, sent)))
                    api.void(us.files.study, case)
                    (us.home / "settings.toml").write_text(pacs.settings(protocol))
    us.night()

    rows, reports = us.files.outbox().query("reason_code != 'voided'"), pacs.reports()
    record_property("kills", dict(struck))
    assert Counter(zip(rows.patient_id, rows.study_uid, strict=True)) == pictures
    assert rows.case_id.is_unique
    scored = rows.query("status == 'scored'")
    assert len(scored) > 0.8 * len(rows)
    found = [(case_of(r), r.PatientID, r.StudyInstanceUID) for r in reports if risk(r) is not None]
    assert sorted(found) == sorted(
        zip(scored.case_id, scored.patient_id, scored.study_uid, strict=True)
    )
    assert sorted(case_of(r) for r in standing(reports) if risk(r) is None) == sorted(voided)
    assert len(standing(reports)) == len(scored) == len(reports) - len(voided)
    assert len(pacs.ask("GET", "/studies").json()) == 2 * len(pictures)
    assert all(map(validated, reports))
    assert not [path for path in us.staged() if ".draft" in str(path)]
