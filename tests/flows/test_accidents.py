"""Many nights, with accidents and side by side."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.flows.accidents import COMMON, Night
from tests.flows.studies import clinical_study, new_cases
from thyroflow.flows import api


@pytest.mark.parametrize(
    "faults",
    [pytest.param(len(COMMON), marks=pytest.mark.slow), pytest.param(1000, marks=pytest.mark.long)],
)
def test_every_case_is_scored_once_or_an_alert_says_why_not(tmp_path, record_property, faults):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode:
        pytest.skip("this system lets no process mount a disk of its own")
    done = subprocess.run(
        [*unshare, sys.executable, "-m", "tests.flows.accidents", tmp_path, str(faults)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    struck = json.loads(done.stdout.splitlines()[-1])["faults"]
    record_property("faults", struck)
    assert sum(struck.values()) == faults
    assert all(struck[kind] for kind in COMMON)


@pytest.mark.long
def test_four_studies_scoring_back_to_back_fail_no_run(home, tmp_path):
    runs = 200
    studies, cases = [clinical_study(tmp_path / str(n)) for n in range(4)], new_cases(runs // 4, 1)
    for files in studies:
        api.train(files.study, promote=True)

    def errors(files, night):
        try:
            for row in range(len(cases)):
                files.save(f"inbox/{row}.csv", cases[row : row + 1])
                night.begin()
                yield night.error()
        finally:
            night.kill()

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(list, [errors(files, Night(files.study)) for files in studies])
        assert [error for own in found for error in own] == [None] * runs
    assert all(list(files.outbox().case_id) == list(cases.case_id) for files in studies)
