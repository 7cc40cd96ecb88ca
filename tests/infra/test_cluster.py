import operator
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from distributed import LocalCluster

from tests.infra import chores
from tests.infra.processes import alive, descendants, eventually
from tests.infra.team import ROOT
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import Cluster, WorkerFailure, gpus, pool
from thyroflow.infra.home import Home
from thyroflow.infra.services import running


def open_home(folder):
    (folder / "settings.toml").write_text('workers = 2\nworker_memory = "600 MB"')
    return Home.open(folder)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return open_home(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def cluster(home):
    with running(home, {"dask"}, print) as services:
        yield services.cluster()


def ignore(*metric):
    pass


def test_results_keep_their_order_and_progress_adds_up(cluster):
    progress = []
    results = cluster.map(operator.add, 1000, range(3000), on_done=progress.append)
    assert results == list(range(1000, 4000))
    assert sum(progress) == 3000
    assert cluster.map(operator.add, 0, []) == []


def test_the_shared_argument_reaches_each_process_once(cluster, tmp_path):
    pids = cluster.map(chores.pid, chores.Counted(tmp_path, 20_000_000), range(500))
    assert sorted(int(path.name.split("-")[0]) for path in tmp_path.iterdir()) == sorted(set(pids))


def test_native_libraries_get_one_thread(cluster):
    names = ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"]
    assert cluster.map(chores.variable, None, names) == ["1"] * 3


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "crashed its process (Segmentation fault"),
        ("hang", "took longer than the limit of 1 s"),
        ("leak", "needed more memory than the limit of 0.6 GB"),
        ("allocate", "ran out of memory"),
    ],
)
def test_a_bad_item_fails_alone(cluster, fault, reason):
    items = [*range(40), fault, *range(40)]
    results = cluster.map(chores.misbehave, None, items, seconds=1 if fault == "hang" else None)
    lost = results.pop(40)
    assert isinstance(lost, WorkerFailure)
    assert lost.reason.startswith(reason)
    assert results == [*range(40), *range(40)]


def test_an_item_whose_process_is_killed_twice_still_completes(cluster, tmp_path):
    assert cluster.map(chores.misbehave, tmp_path, [1, "unlucky", 2]) == [1, "unlucky", 2]


def test_waiting_in_the_queue_is_not_running_time(cluster):
    assert cluster.map(lambda s, _: time.sleep(s), 0.2, range(14), seconds=1) == [None] * 14


def test_an_exception_reaches_the_caller_and_no_log(cluster, home, capfd):
    with pytest.raises(LookupError, match="no such patient: MRN4471"):
        cluster.map(chores.misbehave, "/data/MRN9000", [1, "MRN4471", 2])
    assert cluster.map(operator.add, 1, [1]) == [2]
    log = (home.path / "logs/dask.log").read_text()
    assert "Scheduler at" in log
    assert "MRN" not in log
    assert capfd.readouterr() == ("", "")


def test_work_that_the_caller_abandons_is_killed(cluster, tmp_path):
    def work(folder, item):
        return chores.linger(folder, item) if item else None

    def interrupt(count):
        eventually(lambda: list(tmp_path.iterdir()))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cluster.map(work, tmp_path, [1, 0], on_done=interrupt)
    (marker,) = tmp_path.iterdir()
    eventually(lambda: not psutil.pid_exists(int(marker.name.removeprefix("pid-"))))


def test_runs_that_end_early_do_not_disturb_later_ones(cluster):
    for _ in range(60):
        with pytest.raises(ZeroDivisionError):
            cluster.map(operator.truediv, 1, [0, 0])
    assert cluster.map(operator.add, 1, range(3)) == [1, 2, 3]


def test_one_job_takes_all_processes_and_many_take_one_each(cluster, tmp_path):
    assert cluster.run_distributed(chores.add_up, tmp_path, ["a"], ignore) == [("a", 2, 1)]
    results = cluster.run_distributed(chores.add_up, tmp_path, "abc", ignore)
    assert results == [("a", 1, 0), ("b", 1, 0), ("c", 1, 0)]


def test_metrics_arrive_while_the_job_runs(cluster, tmp_path):
    heard = []

    def log_metric(*metric):
        heard.append(metric)
        (tmp_path / "heard").touch()

    cluster.run_distributed(chores.add_up, tmp_path, ["waits"], log_metric)
    assert heard == [("total", 1.0, 7)]


def test_a_job_that_loses_a_rank_starts_again(cluster, tmp_path):
    assert cluster.run_distributed(chores.add_up, tmp_path, ["dies"], ignore) == [("dies", 2, 1)]
    assert (tmp_path / "death").exists()


def test_a_job_is_not_restarted_for_ever(cluster, tmp_path):
    with pytest.raises(ServiceError, match="started 5 times"):
        cluster.run_distributed(chores.add_up, tmp_path, ["always dies"], ignore)


def test_a_ranks_exception_frees_the_one_that_waits_for_it(cluster, tmp_path):
    with pytest.raises(ValueError, match="a bad batch"):
        cluster.run_distributed(chores.add_up, tmp_path, ["raises"], ignore)
    assert cluster.run_distributed(chores.add_up, tmp_path, ["a"], ignore) == [("a", 2, 1)]


def test_groups_that_compete_for_all_processes_all_finish(cluster, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        runs = [
            threads.submit(cluster.run_distributed, chores.add_up, tmp_path, j, ignore)
            for j in "abc"
        ]
        assert [run.result(120) for run in runs] == [[(job, 2, 1)] for job in "abc"]


@pytest.mark.parametrize("jobs", ["a", "abcde"])
def test_urgent_items_overtake_a_training_on_every_process(cluster, home, tmp_path, jobs):
    address = (home.path / "dask/scheduler").read_text()
    with (
        closing(Cluster(address, home.path / "dask/tls", print)) as other,
        ThreadPoolExecutor() as threads,
    ):
        training = threads.submit(cluster.run_distributed, chores.train, tmp_path, jobs, ignore)
        try:
            eventually(lambda: len(list(tmp_path.iterdir())) == 2)
            ordinary = threads.submit(other.map, operator.add, 1, range(50))
            for _ in range(3):
                urgent = threads.submit(other.map, operator.add, 1, [1, 2], urgent=True)
                assert urgent.result(30) == [2, 3]
            # Nothing else took the room that was made, and no rank was restarted.
            assert not ordinary.done()
            assert len(list(tmp_path.iterdir())) == 2
        finally:
            (tmp_path / "go").touch()
        assert training.result(60) == list(jobs)
        assert ordinary.result(60) == list(range(1, 51))


def test_a_full_gpu_costs_only_its_item(cluster):
    for message in ("CUDA out of memory. Tried to allocate 2 GiB", "CUBLAS_STATUS_ALLOC_FAILED"):
        results = cluster.map(chores.fill_gpu, message, [1, "large", 2], gpu=True)
        assert results == [1, WorkerFailure("ran out of GPU memory"), 2]
    with pytest.raises(RuntimeError, match="shapes"):
        cluster.map(chores.fill_gpu, "shapes differ", ["large"], gpu=True)


def test_a_gpu_that_torch_cannot_use_is_named_and_takes_no_process(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "NoDevFiles")
    assert gpus.find() == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    said = []
    with running(open_home(tmp_path), {"dask"}, said.append) as services:
        for _ in range(2):
            groups = services.cluster().run_distributed(chores.add_up, None, "a", ignore)
            assert groups == [("a", 2, 1)]
    assert [text.partition(" (")[0] for text in said] == [
        "A GPU cannot be used",
        "Networks run on CPUs.",
    ]


def test_an_adaptive_cluster_grows_from_no_workers(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_IMPORT_PATH", str(ROOT))
    with (
        LocalCluster(
            n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as dask,
        closing(Cluster(dask.scheduler_address, tmp_path, print)) as cluster,
        ThreadPoolExecutor() as thread,
    ):
        dask.adapt(minimum=0, maximum=2, interval="200ms")
        assert not dask.scheduler.workers
        results = cluster.run_distributed(chores.add_up, tmp_path, "ab", ignore)
        assert results == [("a", 1, 0), ("b", 1, 0)]
        eventually(lambda: not dask.scheduler.workers)
        run = thread.submit(cluster.map, chores.where, tmp_path, range(8))
        try:
            eventually(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        finally:
            (tmp_path / "go").touch()
        assert len(set(run.result(60))) == 2


@pytest.mark.slow
def test_torch_reduces_across_a_group(cluster):
    assert cluster.run_distributed(chores.all_reduce, None, [0], ignore) == [(3.0, 1)]


def test_a_cluster_that_dies_is_an_error_and_takes_its_processes_along(tmp_path, caplog):
    others = descendants("servers.dask")
    with running(open_home(tmp_path), {"dask"}, print) as services, ThreadPoolExecutor() as thread:
        run = thread.submit(services.cluster().map, chores.linger, tmp_path, [1])
        eventually(lambda: list(tmp_path.glob("pid-*")))
        (server,) = set(descendants("servers.dask")) - set(others)
        processes = server.children(recursive=True)
        server.kill()
        with pytest.raises(ServiceError, match="Dask scheduler"):
            run.result(30)
        # A process closes its sockets before its last thread has ended.
        eventually(lambda: not alive([server]) and server.num_threads() == 1)
        with pytest.raises(ServiceError, match="The Dask cluster has stopped"):
            services.check()
        eventually(lambda: not alive(processes), 10)
    assert not caplog.records


def test_idle_processes_leave_and_come_back_for_work(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_IMPORT_PATH", str(ROOT))
    monkeypatch.setattr(pool, "IDLE_SECONDS", 1)
    with (
        LocalCluster(
            n_workers=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as local,
        closing(Cluster(local.scheduler_address, tmp_path, print)) as cluster,
    ):
        (first,) = cluster.map(chores.pid, None, [0])
        eventually(lambda: not psutil.pid_exists(first))
        assert cluster.map(operator.add, 1, [2]) == [3]
