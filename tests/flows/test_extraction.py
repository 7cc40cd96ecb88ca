"""Extraction on a real cluster: parts, the cache, and cases that bring their worker down."""

import pandas as pd
import pytest

from tests.flows.troublesome import Troublesome, TroublesomeModel
from thyroflow.flows.commands.prune import prune
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps import extraction
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.infra import storage
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.case_errors import Fault
from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.core.errors import ReasonCode


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "settings.toml").write_text('case_seconds = 8\nworker_memory = "600MB"\nworkers = 2')
    home = Home.open(folder)
    with running(home, {"dask"}, print) as services:
        yield Workers(home, services.cluster)


def extract(workers, folder, contents, faults_wait=False, **options):
    cases = []
    for number, content in enumerate(contents):
        file = folder / f"{number}.txt"
        file.write_text(content)
        cases.append(Case(str(number), str(number), "", {}, {}, {"image": str(file)}, {}, {}))
    extractor = Troublesome(log=str(folder / "log"), **options)
    return Extraction(extractor, workers, faults_wait).run(cases)


def measured(folder):
    return sorted((folder / "log").read_text().split())


def test_only_what_is_new_is_measured(workers, tmp_path):
    first = extract(workers, tmp_path, ["1", "2 3", "1"])
    assert [case.features.values["sum"] for case in first] == [1, 5, 1]
    assert [len(arrays["ones"]) for arrays in first[1].features.arrays] == [2, 3]
    assert first[0].images == first[2].images != first[1].images
    extract(workers, tmp_path, ["2 3", "4", "1"])
    assert measured(tmp_path) == ["1", "2", "3", "4"]
    assert extract(workers, tmp_path, ["4"], scale=2)[0].features.values["sum"] == 8

    assert prune(home=workers.home.path).files == 0
    assert prune(0, home=workers.home.path).kept_files == 0
    extract(workers, tmp_path, ["1"])
    assert measured(tmp_path) == ["1", "1", "2", "3", "4", "4"]


def test_workers_digest_many_files_and_look_in_the_cache(workers, tmp_path, monkeypatch):
    here = extract(workers, tmp_path, ["21", "22"])
    monkeypatch.setattr(extraction, "_SHARED_OUT_BYTES", 0)
    monkeypatch.setattr(storage, "digest", None)
    _, *there = extract(workers, tmp_path, ["23", "21", "22"])
    assert [(c.digests, c.cache_key) for c in there] == [(c.digests, c.cache_key) for c in here]
    assert [case.features.values for case in there] == [{"sum": 21}, {"sum": 22}]
    assert measured(tmp_path) == ["21", "22", "23"]
    missing = Case("", "", "", {}, {}, {"image": str(tmp_path / "none")}, {}, {})
    found = Extraction(Troublesome(log=""), workers).identify([missing, here[0]])
    assert ("does not exist" in found[0].problem, found[1].problem) == (True, None)


def test_a_full_disk_rejects_no_case_and_finished_parts_are_kept(workers, tmp_path):
    with pytest.raises(OSError, match="No space"):
        extract(workers, tmp_path, ["1 2 3 4 5 6 7 8 once"])
    assert extract(workers, tmp_path, ["1 2 3 4 5 6 7 8 once"])[0].features.values["sum"] == 36
    assert len(measured(tmp_path)) < 15


def test_a_file_that_changes_while_it_is_read_is_not_cached(workers, tmp_path):
    for _ in range(2):
        assert "changed while" in extract(workers, tmp_path, ["rewrite"])[0].problem
    assert measured(tmp_path) == ["rewrite"] * 2


@pytest.mark.slow
def test_a_case_that_crashes_hangs_or_exhausts_memory_is_rejected_alone(workers, tmp_path):
    contents = ["1", "crash", "2", "hang", "3", "leak", "4 5", "6 allocate"]
    cases = extract(workers, tmp_path, contents)
    sums = [case.features.values.get("sum") for case in cases]
    assert sums == [1, None, 2, None, 3, None, 9, None]
    for row, cause in [(1, "crashed"), (3, "8"), (5, "memory"), (7, "memory")]:
        assert cause in cases[row].problem
        assert cases[row].problem_code is ReasonCode.WORKER_FAILURE


def test_our_own_fault_stops_a_command_and_leaves_a_nightly_case_waiting(workers, tmp_path):
    with pytest.raises(Fault) as stopped:
        extract(workers, tmp_path, ["words", "11"])
    assert stopped.value.trace.endswith("ValueError") and "words" not in stopped.value.trace
    failed, other = extract(workers, tmp_path, ["words", "11"], faults_wait=True)
    assert (failed.problem_code.waits, other.features.values) == (True, {"sum": 11})
    assert measured(tmp_path) == ["11", "words", "words"]


def test_a_case_that_crashes_its_worker_in_prediction_is_lost_alone(workers):
    words = ["0.25", "crash", "0.5"]
    found = workers.predict(TroublesomeModel(), Dataset(pd.DataFrame({"word": words})))
    assert (found.risk[[0, 2]].tolist(), found.lost.tolist()) == ([0.25, 0.5], [False, True, False])
