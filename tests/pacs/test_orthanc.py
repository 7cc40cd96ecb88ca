"""Runs the tests that need an Orthanc, each lot in a network namespace with only loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

SHORT = (
    "goes_from_the_pacs or gets_them_back or supersede or copies_go"
    " or (dicomweb and (same_accession or corrections))"
)


def apart(tmp_path, *arguments):
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system lets no process have a network of its own")
    inner = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path, *arguments]
    done = subprocess.run(
        [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, *inner],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-2_000:]


@pytest.mark.slow
def test_examinations_are_fetched_and_reported_by_each_protocol(tmp_path):
    apart(
        tmp_path,
        "tests/pacs/in_the_inbox.py",
        "tests/pacs/with_orthanc.py",
        "-k",
        f"in_the_inbox or {SHORT}",
    )


@pytest.mark.long
def test_corrections_limits_outages_tls_and_named_examinations(tmp_path):
    apart(tmp_path, "tests/pacs/with_orthanc.py", "-k", f"not ({SHORT})")


@pytest.mark.long
def test_fifty_kills_lose_no_examination_and_double_no_report(tmp_path):
    apart(tmp_path, "tests/pacs/with_kills.py")


@pytest.mark.long
def test_on_schedule_and_through_the_console(tmp_path):
    apart(tmp_path, "tests/pacs/on_schedule.py")
