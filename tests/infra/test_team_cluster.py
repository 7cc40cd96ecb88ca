"""A scheduler and workers as separate programs, which come and go."""

import operator
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import distributed
import pytest

from tests.infra import chores
from tests.infra.processes import eventually, free_ports
from tests.infra.team import HERE, IMPORT_PATH, program
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.execution import Cluster, futures
from thyroflow.infra.execution import nodes as team
from thyroflow.infra.execution.certificates import issue_certificates
from thyroflow.infra.home import Home

# Any connection beyond loopback, such as Dask's guess at this machine's address, ends the program.
PRELUDE = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.bind") and not arguments[1][0].startswith("127.0.0."):
        os._exit(print("left loopback:", arguments[1]) or 9)
sys.addaudithook(watch)
from thyroflow.infra.execution import nodes as team
from thyroflow.infra.home import Home
"""
SIMULATED_GPU = "from thyroflow.infra.execution import gpus; gpus._TRIAL = 'print(\"Simulated\")'"


class Site:
    def __init__(self, folder, stack):
        self.home, self.stack = Home.open(folder / "home"), stack
        (self.port,) = free_ports(1)
        self.address = f"tls://127.0.0.1:{self.port}"
        self.said, self.started = [], 0

    def start(self, code, word, prefix=(), **variables):
        self.started += 1
        log = self.home.path / f"{self.started}.log"
        env = {"THYROFLOW_HOME": str(self.home.path), "PYTHONPATH": IMPORT_PATH, **variables}
        command = [*prefix, sys.executable, "-uPc", PRELUDE + code]
        process = self.stack.enter_context(HERE.background(*command, log=log, env=env))
        eventually(lambda: word in log.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, log.read_text()
        return process

    def scheduler(self):
        code = f"team.run_scheduler(Home.open(), '127.0.0.1', {self.port}, print)"
        return self.start(code, "Listening")

    def worker(self, first="", gpu=False, **options):
        first = SIMULATED_GPU if gpu else first
        code = f"{first}\nteam.run_worker(Home.open(), {self.address!r}, [], 1, {gpu}, print)"
        return self.start(code, "Joined", **options)

    def cluster(self, **options):
        cluster = Cluster(self.address, self.home.tls, self.said.append, self.home.cache, **options)
        return self.stack.enter_context(closing(cluster))


@pytest.fixture(scope="module")
def scheduled(tmp_path_factory):
    with ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        site.scheduler()
        yield site


@pytest.fixture
def site(scheduled):
    with ExitStack() as scheduled.stack:
        scheduled.said.clear()
        yield scheduled


def join(home, address, data=()):
    team.run_worker(home, address, data, 1, False, print)


def test_a_worker_without_a_certificate_is_refused(site, tmp_path):
    with pytest.raises(SettingsError, match="no certificate for the cluster"):
        join(Home.open(tmp_path), site.address)


def test_a_worker_with_another_clusters_certificate_is_refused(site, tmp_path):
    issue_certificates(tmp_path / "tls")
    with pytest.raises(SettingsError, match="do not fit the scheduler"):
        join(Home.open(tmp_path), site.address)


def test_the_scheduler_admits_nobody_who_only_knows_its_authority(site, tmp_path):
    issue_certificates(tmp_path)
    shutil.copy(site.home.tls / "ca.pem", tmp_path)
    with pytest.raises(SettingsError, match="do not fit the scheduler"):
        Cluster(site.address, tmp_path, print)


def test_certificates_are_private_and_never_overwritten(site):
    assert (site.home.tls / "member.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(SettingsError, match="already holds"):
        issue_certificates(site.home.tls)


def test_a_worker_of_another_release_is_refused(site, monkeypatch):
    monkeypatch.setattr(team, "RELEASE", "0.0.1")
    with pytest.raises(SettingsError, match=r"has thyroflow 0\.0\.1, and the cluster runs"):
        join(site.home, site.address)


def test_a_worker_whose_share_is_not_mounted_is_refused(site, tmp_path):
    with pytest.raises(SettingsError, match="cannot see the data"):
        join(site.home, site.address, [tmp_path])


def test_a_scheduler_that_is_down_or_whose_port_is_taken(site):
    with pytest.raises(ServiceError, match="does not answer"):
        join(site.home, f"127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(SettingsError, match="cannot listen"):
        team.run_scheduler(site.home, "127.0.0.1", site.port, print)


def test_a_command_gives_no_work_to_another_release(site, monkeypatch):
    monkeypatch.setattr(futures, "NO_WORKER_SECONDS", 1)
    site.worker(
        "from thyroflow.infra.execution import worker_tasks; worker_tasks.RELEASE = '0.0.1'"
    )
    with pytest.raises(ServiceError, match=r"no worker for us.* has thyroflow 0\.0\.1"):
        site.cluster().map(operator.add, 1, [1])
    assert len(site.said) == 1


def test_workers_leave_and_join_during_a_run(site, tmp_path):
    first = site.worker()
    with ThreadPoolExecutor() as thread:
        run = thread.submit(site.cluster().map, chores.where, tmp_path, range(10))
        eventually((tmp_path / "started-0").exists)
        second = site.worker()
        eventually(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        first.kill()
        (tmp_path / "go").touch()
        assert run.result(60)[1:] == [second.pid] * 9
        assert run.result()[0] in (first.pid, second.pid)


def test_gpu_work_goes_to_gpu_workers_which_each_see_one_device(site):
    site.worker()
    site.worker(gpu=True, CUDA_VISIBLE_DEVICES="3,5")
    cluster, names = site.cluster(), ["CUDA_VISIBLE_DEVICES"] * 20
    assert set(cluster.map(chores.variable, None, names, gpu=True)) == {"3", "5"}
    assert set(cluster.map(chores.variable, None, names)) == {"", "3", "5"}
    assert cluster.run_distributed(chores.add_up, None, ["a"], print) == [("a", 2, 1)]
    assert site.said == ["Networks run on 2 × Simulated."]


def test_a_worker_does_not_join_with_a_gpu_that_torch_cannot_use(site, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    with pytest.raises(SettingsError, match=r"A GPU cannot be used .* leave out --gpu"):
        team.run_worker(site.home, site.address, [], 1, True, print)


def test_a_group_stays_on_one_machine_unless_the_network_is_private(site):
    for host in ("127.0.0.2", "127.0.0.3", "127.0.0.3"):
        site.worker(
            f"from thyroflow.infra.execution import machine as m; m.get_ip = lambda _: {host!r}"
        )
    meeting = chores.meeting_place, None, "a", print
    assert site.cluster().run_distributed(*meeting) == [(2, "127.0.0.1")]
    assert "private_network = true" in site.said[-1]
    ((size, host),) = site.cluster(private_network=True).run_distributed(*meeting)
    assert size == 3
    assert host in ("127.0.0.2", "127.0.0.3")


def test_a_worker_with_another_dask_is_refused(site, monkeypatch):
    monkeypatch.setattr(team, "DASK", "2025.1.0")
    with pytest.raises(
        SettingsError, match=rf"has Dask 2025\.1\.0.* dask=={distributed.__version__}"
    ):
        join(site.home, site.address)
    monkeypatch.setattr(futures, "NO_WORKER_SECONDS", 1)
    site.worker("from thyroflow.infra.execution import worker_tasks as w; w.DASK = '2025.1.0'")
    with pytest.raises(ServiceError, match=r"no worker for us.* has Dask 2025\.1\.0"):
        site.cluster().map(operator.add, 1, [1])


def test_urgent_gpu_work_shares_the_gpu_of_a_training(site, tmp_path):
    site.worker(gpu=True, CUDA_VISIBLE_DEVICES="3")
    names, other = ["CUDA_VISIBLE_DEVICES"] * 2, site.cluster()
    with ThreadPoolExecutor() as threads:
        threads.submit(site.cluster().run_distributed, chores.train, tmp_path, "ab", print)
        try:
            eventually(lambda: list(tmp_path.iterdir()))
            urgent = threads.submit(other.map, chores.variable, None, names, gpu=True, urgent=True)
            assert urgent.result(30) == ["3", "3"]
        finally:
            (tmp_path / "go").touch()


def test_a_group_that_loses_a_worker_goes_on_with_the_other(site, tmp_path):
    first, _ = site.worker(), site.worker()
    with ThreadPoolExecutor() as thread:
        run = thread.submit(site.cluster().run_distributed, chores.train, tmp_path, "a", print)
        try:
            eventually(lambda: len(list(tmp_path.iterdir())) == 2)
            first.kill()
            eventually(lambda: len(list(tmp_path.glob("started-a-0-*"))) == 2)
        finally:
            (tmp_path / "go").touch()
        assert run.result(60) == ["a"]


@pytest.mark.slow
def test_a_worker_that_joins_during_a_run_is_checked_before_it_works(site, tmp_path):
    (share := tmp_path / "share").mkdir()
    (share / "MRN1.nii").write_text("x")
    (tmp_path / "go").touch()
    cluster, hide = site.cluster(), 'mount -t tmpfs none "$0" && exec "$@"'
    cluster.require_sight([share / "MRN1.nii"])
    with ThreadPoolExecutor() as thread:
        run = thread.submit(cluster.map, chores.where, tmp_path, ["MRN2", "MRN3"])
        unshare = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", hide, share]
        site.worker(prefix=unshare)
        eventually(lambda: site.said)
        mounted = site.worker()
        assert run.result(60) == [mounted.pid] * 2
    assert not [log for log in site.home.path.glob("*.log") if "MRN" in log.read_text()]


@pytest.mark.slow
def test_a_late_joiner_that_cannot_see_the_data_gets_no_work(site, tmp_path):
    (share := tmp_path / "share").mkdir()
    (share / "MRN1.nii").write_text("x")
    (tmp_path / "go").touch()
    mounted, cluster = site.worker(), site.cluster()
    cluster.require_sight([share / "MRN1.nii", tmp_path / "absent" / "everywhere.nii"])
    hide = 'mount -t tmpfs none "$0" && exec "$@"'
    site.worker(prefix=[program("unshare"), "--map-root-user", "--mount", "sh", "-c", hide, share])
    assert set(cluster.map(chores.where, tmp_path, range(30))) == {mounted.pid}
    (message,) = site.said
    assert "was refused: it cannot read 1 of 2" in message
    assert "MRN1" not in message


@pytest.mark.slow
def test_a_worker_rejoins_a_restarted_scheduler(tmp_path):
    with ExitStack() as stack:
        site = Site(tmp_path, stack)
        scheduler, _, cluster = site.scheduler(), site.worker(), site.cluster()
        with ThreadPoolExecutor() as thread:
            run = thread.submit(cluster.map, chores.linger, tmp_path, [1])
            eventually(lambda: list(tmp_path.glob("pid-*")))
            scheduler.kill()
            with pytest.raises(ServiceError):
                run.result(30)
        site.scheduler()
        assert site.cluster().map(operator.add, 1, [1]) == [2]


@pytest.mark.slow
def test_a_cluster_that_a_team_runs_with_dasks_own_commands(tmp_path):
    (port,) = free_ports(1)
    dask, address = program("dask"), f"tcp://127.0.0.1:{port}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    log, env = tmp_path / "log", {"PYTHONPATH": IMPORT_PATH}
    with (
        HERE.background(dask, "scheduler", "--port", port, *quiet, log=log),
        HERE.background(dask, "worker", address, "--nthreads", 2, *quiet, log=log, env=env),
    ):
        eventually(lambda: "Registered to" in log.read_text(), 120)
        with closing(Cluster(address, tmp_path, print, Home.open(tmp_path).cache)) as cluster:
            one, lost, two = cluster.map(chores.misbehave, None, [1, "crash", 2])
    assert (one, two) == (1, 2)
    assert "crashed" in lost.reason
