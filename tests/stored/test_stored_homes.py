"""Homes that earlier releases stored, which every later release must open whole."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps.cohort import assemble_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.tasks.methods import NAMES

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
OUTDATED = "cytomorphometry"
"""Its nuclei are found in another way than in any stored release."""


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def stored(request, tmp_path_factory):
    """The archive's folder, somewhere else than where it was made, and what its release said."""
    root = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(root, filter="data")
    text = (root / "expected.json").read_text()
    reports = f"{json.loads(text)['root']}/home/reports"
    return root, json.loads(text.replace(reports, f"{root}/home/reports"))["studies"]


@pytest.fixture(scope="module")
def services(stored):
    with api.services(stored[0] / "home"):
        yield


def within(old, new):
    """Whether `new` says all that `old` did. A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def retraining(root, method):
    context = StudyContext.open(root / method / "study.toml", root / "home")
    return assemble_cohort(context, Extraction(context.extractor, Workers(context.home, None)))


@pytest.mark.parametrize("method", NAMES)
def test_the_history_is_the_same(stored, method):
    root, expected = stored
    history = api.history(root / method / "study.toml", home=root / "home")
    said = history.model_dump(mode="json")
    for event in said["events"]:
        # 0.1.0 had a typed reason inside the detail, before any semicolon.
        if event["reason"]:
            who, semicolon, rest = event["detail"].partition(";")
            event["detail"] = f"{who}: {event['reason']}{semicolon}{rest}"
    assert within(expected[method]["history"], said)
    assert all(version.report.is_file() for version in history.versions)


def test_retraining_leaves_out_outdated_nuclei_whose_files_are_gone(stored):
    counts = retraining(stored[0], OUTDATED).counts
    assert (counts["added from scoring"], counts["scored, but their inputs are gone"]) == (0, 5)


@pytest.mark.parametrize("method", [name for name in NAMES if name != OUTDATED])
def test_retraining_gets_the_same_cases_though_their_files_are_gone(stored, method):
    root, expected = stored
    cohort = retraining(root, method)
    assert cohort.counts["added from scoring"] == 5
    assert cohort.counts.items() <= expected[method]["retraining"].items()


@pytest.mark.parametrize("method", ["ct-nomogram", "ultrasound-radiomics"])
def test_without_the_cache_the_ledger_has_their_features(stored, tmp_path, method):
    def features(root):
        cases = retraining(root, method).cases
        return json.dumps([case.features.values for case in cases if case.features.values])

    root = stored[0]
    shutil.copytree(root / "home", tmp_path / "home", ignore=shutil.ignore_patterns("cache"))
    (tmp_path / method).symlink_to(root / method)
    assert features(tmp_path) == features(root) != "[]"


@pytest.mark.usefixtures("services")
@pytest.mark.parametrize(
    "method", [pytest.param(n, marks=() if n == "clinical" else pytest.mark.slow) for n in NAMES]
)
def test_the_risks_are_the_same(stored, method):
    root, expected = stored
    folder, risks = root / method, expected[method]["risks"]
    # Or the features would come from the cache, and not from today's code.
    shutil.rmtree(root / "home/cache", ignore_errors=True)
    table = api.score(
        folder / "study.toml", folder / "inbox/kept/cases.csv", home=root / "home"
    ).table
    if method == OUTDATED:
        events = api.history(folder / "study.toml", home=root / "home").events
        added = events[len(expected[method]["history"]["events"]) :]
        assert [event.kind for event in added] == ["gated"]
    assert dict(zip(table.case_id, table.risk, strict=True)) == pytest.approx(
        {case: float("nan") if risk is None else risk for case, risk in risks.items()},
        abs=0.1 if method == OUTDATED else 1e-4,
        nan_ok=True,
    )
