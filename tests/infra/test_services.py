import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest

from tests.infra.homes import new_home
from tests.infra.processes import alive, descendants, eventually, free_ports
from tests.infra.team import BUCKET, HERE, IMPORT_PATH, s3
from tests.registry.test_ledger import gated, promoting
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.backup import backup, restore
from thyroflow.infra.services import is_transient, running, served
from thyroflow.infra.settings import Settings
from thyroflow.registry import models
from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.promotion import roll_back
from thyroflow.registry.tracking import tracked

PRELUDE = """
import subprocess, sys, time
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
home = Home.open()
"""
SERVE = """
with running(home, set(), print, serving=True):
    subprocess.Popen(["sleep", "600"], start_new_session=True)  # Stands for a flow run.
    time.sleep(600)
"""


@contextmanager
def command(home, code):
    env = {"THYROFLOW_HOME": str(home.path), "PYTHONPATH": IMPORT_PATH}
    log = home.path / "command.log"
    with HERE.background(sys.executable, "-uPc", PRELUDE + code, log=log, env=env) as process:
        yield process


def get(url, auth=None):
    return httpx.get(url, auth=auth, timeout=300, trust_env=False)


def sign_in(endpoints):
    return endpoints.username, endpoints.password.get_secret_value()


def protected_urls(endpoints):
    return [
        f"{endpoints.prefect_url}/api/admin/version",
        f"{endpoints.mlflow_url}/api/2.0/mlflow/registered-models/search",
        f"{endpoints.console_url}/api/studies",
    ]


def run_flow(name, during=lambda: None, tasks=3):
    from prefect import flow, get_run_logger, task

    @flow(name=name)
    def stages():
        for _ in range(tasks):
            task(name="stage")(lambda: get_run_logger().warning("working"))()
            during()

    return stages(return_state=True).result()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home that another process serves."""
    home = new_home(tmp_path_factory.mktemp("a 100% odd? home"), "workers = 1")
    with command(home, SERVE) as process:
        endpoints = eventually(lambda: served(home))
        for url in protected_urls(endpoints):
            get(url)
        eventually((home.path / "dask/scheduler").exists)
        yield home
        assert process.poll() is None


def test_every_server_refuses_without_the_password(home):
    endpoints = served(home)
    for url in protected_urls(endpoints):
        assert get(url).status_code == 401
        assert get(url, (endpoints.username, "wrong")).status_code == 401
        assert get(url, sign_in(endpoints)).status_code == 200


def test_the_interfaces_are_served_and_nothing_else_of_the_home(home):
    endpoints = served(home)
    for url in (endpoints.prefect_url, endpoints.mlflow_url, endpoints.console_url):
        page = httpx.get(url, auth=sign_in(endpoints), follow_redirects=True, trust_env=False)
        assert "<html" in page.text
    assert get(f"{endpoints.console_url}/%2e%2e/password", sign_in(endpoints)).status_code == 404


def test_all_listens_on_loopback_and_no_argument_holds_the_password(home):
    processes = alive(psutil.Process().children(recursive=True))
    connections = [each for process in processes for each in process.net_connections()]
    assert len(connections) >= 5
    assert {c.laddr.ip for c in connections} | {c.raddr.ip for c in connections if c.raddr} == {
        "127.0.0.1"
    }
    password = sign_in(served(home))[1]
    assert not [process for process in processes if password in " ".join(process.cmdline())]
    assert (home.path / "dask/scheduler").read_text().startswith("tls://127.0.0.1:")


def test_a_command_uses_what_is_served_and_starts_nothing(home, capfd):
    before = psutil.Process().children()
    with running(home, {"prefect", "mlflow", "dask"}, print) as services:
        assert services.endpoints == served(home)
        assert services.cluster().map(pow, 2, [3]) == [8]
        with services.prefect():
            run_flow("guest")
        services.check()
        assert psutil.Process().children() == before
    assert capfd.readouterr() == ("", "")


def test_a_home_is_served_only_once(home):
    with pytest.raises(SettingsError, match="already"), running(home, set(), print, serving=True):
        pass


def test_the_users_own_settings_are_ignored_and_kept(home, monkeypatch):
    monkeypatch.setenv("PREFECT_API_KEY", "mine")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "mine")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    monkeypatch.setenv("http_proxy", closed := f"http://127.0.0.1:{free_ports(1)[0]}")
    with running(home, set(), print) as services:
        import mlflow
        from prefect.settings import get_current_settings, temporary_settings

        with temporary_settings({"api.url": closed}):
            mlflow.set_tracking_uri(closed)
            environment = dict(os.environ)
            with services.prefect(), services.mlflow():
                run_flow("notebook")
                with mlflow.start_run() as run:
                    assert run.info.experiment_id == "0"
            assert (get_current_settings().api.url, mlflow.get_tracking_uri()) == (closed, closed)
            assert os.environ == environment
            mlflow.set_tracking_uri(None)


def test_a_teams_servers_are_used_and_wrong_credentials_are_named(home, tmp_path):
    endpoints = served(home)
    (tmp_path / "settings.toml").write_text(
        f'mlflow_url = "{endpoints.mlflow_url}"\nmlflow_username = "{endpoints.username}"\n'
        f'mlflow_password = "{sign_in(endpoints)[1]}"\n'
        f'prefect_url = "{endpoints.prefect_url}"\nprefect_auth = "me:wrong"'
    )
    with running(Home.open(tmp_path), {"prefect", "mlflow"}, print) as services:
        with services.mlflow() as client:
            assert client.get_experiment("0").name == "Default"
        with pytest.raises(SettingsError, match="Check prefect_auth"), services.prefect():
            pass
    assert not (tmp_path / "logs").exists()


def test_runs_that_start_together_get_no_503(home):
    endpoints = served(home)

    def start_runs(name):
        options = {"auth": sign_in(endpoints), "timeout": 300, "trust_env": False}
        with httpx.Client(base_url=f"{endpoints.prefect_url}/api", **options) as api:
            token = api.get("/csrf-token", params={"client": name}).json()["token"]
            api.headers.update({"Prefect-Csrf-Client": name, "Prefect-Csrf-Token": token})
            run = {"flow_id": api.post("/flows/", json={"name": name}).json()["id"]}
            return [api.post("/flow_runs/", json=run).status_code for _ in range(10)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start_runs, "abcd")) == [[201] * 10] * 4


@pytest.mark.long
def test_four_commands_at_once_fail_no_flow_run_in_200(home):
    code = """
from tests.infra.test_services import run_flow
with running(home, set(), print) as services, services.prefect():
    for _ in range(50):
        run_flow("crowded")
"""
    with ExitStack() as stack:
        processes = [stack.enter_context(command(home, code)) for _ in range(4)]
        assert [process.wait(1200) for process in processes] == [0] * 4
    with closing(sqlite3.connect(home.path / "prefect/prefect.db")) as store:
        query = "SELECT state_type FROM flow_run JOIN flow f ON f.id = flow_id WHERE f.name = ?"
        assert store.execute(query, ["crowded"]).fetchall() == [("COMPLETED",)] * 200


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_no_obstacle(home, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{free_ports(1)[0]}")
    with running(home, set(), print) as services, services.prefect(), services.mlflow() as client:
        run_flow("proxied")
        assert client.get_experiment("0").name == "Default"
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    with pytest.raises(SettingsError, match="ALL_PROXY"), running(home, set(), print):
        pass


def ledgers(folder, study):
    for name in ("ours", "theirs"):
        ledger = Ledger(Home.open(folder / name))
        ledger.register(study, folder / "study.toml")
        yield ledger


def test_another_homes_model_is_refused_and_keeps_its_champion(home, tmp_path):
    ours, theirs = ledgers(tmp_path, "shared")
    with running(home, set(), print) as services, services.mlflow() as client:
        models.claim(client, ours, "shared")
        with tracked(client, "shared") as run:
            client.create_model_version("shared", f"runs:/{run.id}/model", run.id)
        client.set_registered_model_alias("shared", "champion", "1")
        for _ in ("tagged", "as 0.1.0 left it"):
            for step in (models.claim, models.mirror):
                with pytest.raises(SettingsError, match="another home") as refusal:
                    step(client, theirs, "shared")
            assert client.get_registered_model("shared").aliases == {"champion": "1"}
            client.delete_registered_model_tag("shared", "thyroflow.ledger")
        tag, value = re.search(r"its tag (\S+) to (\S+)", str(refusal.value)).groups()
        client.set_registered_model_tag("shared", tag, value)
        models.claim(client, theirs, "shared")


def test_a_typed_reason_reaches_no_tag_and_an_earlier_one_is_removed(home, tmp_path):
    ledger, _ = ledgers(tmp_path, "s")
    gated(ledger, 1, discrimination="insufficient")
    assert promoting(ledger, 1, "as agreed for MRN4471") is None
    with ledger.write("s") as tx:
        roll_back(tx, 1, Actor("tester"), "it missed MRN4471")
    with running(home, set(), print) as services, services.mlflow() as client:
        models.claim(client, ledger, "s")
        with tracked(client, "s") as run:
            old = {"override": "tester overrode the gate for version 1: as agreed for MRN4471"}
            client.create_model_version("s", f"runs:/{run.id}/model", run.id, old)
        models.mirror(client, ledger, "s")
        tags = client.get_model_version("s", "1").tags
        assert "training patients" in client.get_run(run.id).data.tags["mlflow.note.content"]
    assert tags == {"verdict": "insufficient", "override": "true", "withdrawn": "true"}


def test_another_homes_deployment_is_refused(home, tmp_path):
    from prefect.client.orchestration import get_client

    from thyroflow.flows.orchestration.ownership import claim_deployment

    ours, theirs = ledgers(tmp_path, "s")
    with running(home, set(), print) as services, services.prefect():
        tags = claim_deployment("nightly", "s", ours)

        def deploy(tags, entrypoint="thyroflow.flows.train.train"):
            with get_client(sync_client=True) as api:
                flow = api.create_flow_from_name("nightly")
                api.create_deployment(flow, "s", tags=tags, entrypoint=entrypoint)

        deploy([])
        assert claim_deployment("nightly", "s", ours) == tags
        deploy(tags)
        assert claim_deployment("nightly", "s", ours) == tags
        with pytest.raises(SettingsError, match="another home"):
            claim_deployment("nightly", "s", theirs)
        deploy([], "billing.py:nightly")
        with pytest.raises(SettingsError, match="or program"):
            claim_deployment("nightly", "s", ours)


def test_a_name_that_mlflow_does_not_know_is_not_called_a_wrong_password(
    home, tmp_path, monkeypatch
):
    at = served(home)
    url = at.mlflow_url.replace("127.0.0.1", "mlflow.example")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    monkeypatch.setenv("no_proxy", "*")
    settings = Settings(mlflow_url=url, mlflow_username=at.username, mlflow_password=at.password)
    with (
        pytest.raises(SettingsError, match=r"add mlflow\.example:\d+ to --allowed-hosts"),
        running(Home(tmp_path, settings), set(), print) as services,
        services.mlflow(),
    ):
        pass


@contextmanager
def gateway(home, name, version=None):
    """A team's proxy before the real server. It wants a token, and may give another version."""
    at = served(home)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != "Bearer t0ken":
                return self.send_error(401)
            answer = get(getattr(at, f"{name}_url") + self.path, sign_in(at))
            self.send_response(answer.status_code)
            self.end_headers()
            replaced = version and self.path.endswith("/version")
            return self.wfile.write(version.encode() if replaced else answer.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as thread:
        thread.submit(server.serve_forever, 0.02)
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_token_and_an_api_key_are_sent(home, tmp_path):
    from prefect.client.orchestration import get_client

    with gateway(home, "mlflow") as mlflow, gateway(home, "prefect") as prefect:
        keys = {"mlflow_token": "t0ken", "prefect_api_key": "t0ken"}
        team = Home(tmp_path, Settings(mlflow_url=mlflow, prefect_url=prefect, **keys))
        with running(team, (), print) as services, services.prefect(), services.mlflow() as client:
            assert client.get_experiment("0").name == "Default"
            with get_client(sync_client=True) as api:
                assert api.hello().status_code == 200


@pytest.mark.parametrize(("name", "version"), [("mlflow", "2.22.0"), ("prefect", '"3.1.15"')])
def test_a_server_that_is_too_old_is_refused_before_any_work(home, tmp_path, name, version):
    with gateway(home, name, version) as url:
        settings = Settings(**{f"{name}_url": url}, mlflow_token="t0ken", prefect_api_key="t0ken")
        with (
            pytest.raises(SettingsError, match=r"has version \d.*, and thyroflow needs >=3"),
            running(Home(tmp_path, settings), (), print) as services,
            getattr(services, name)(),
        ):
            pass


def test_a_teams_server_that_is_down(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROFLOW_MLFLOW_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with (
        pytest.raises(ServiceError, match=r"The MLflow server at .* does not answer"),
        running(Home.open(tmp_path), {"mlflow"}, print) as services,
        services.mlflow(),
    ):
        pass


@pytest.mark.parametrize(("status", "transient"), [(None, True), (503, True), (404, False)])
def test_only_a_dead_or_failing_server_is_worth_a_retry(status, transient, monkeypatch):
    from mlflow import MlflowClient

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as thread:
        url = f"http://127.0.0.1:{server.server_port if status else free_ports(1)[0]}"
        thread.submit(server.serve_forever)
        errors = [
            thread.submit(MlflowClient(url).get_run, "1").exception(),
            thread.submit(lambda: get(url).raise_for_status()).exception(),
        ]
        server.shutdown()
    assert [is_transient(error) for error in errors] == [transient] * 2
    assert is_transient(ServiceError())
    assert not is_transient(SettingsError())


def test_a_running_home_is_restored_elsewhere_with_its_artifacts(home, tmp_path):
    with running(home, set(), print) as services, services.mlflow() as client:
        run = client.create_run("0").info.run_id
        client.log_text(run, "weights", "model.txt")
        backup(home, tmp_path / "file")
        client.log_text(run, "later", "model.txt")
    restored, _ = restore(tmp_path / "file", tmp_path / "new")
    assert served(restored) is None
    with running(restored, {"mlflow"}, print) as services, services.mlflow() as client:
        client.download_artifacts(run, "model.txt", str(tmp_path))
    assert (tmp_path / "model.txt").read_text() == "weights"


def test_a_second_command_waits_and_says_for_what_until_it_is_served(tmp_path):
    home, said = Home.open(tmp_path), []
    code = """
from thyroflow.infra.services import ownership
with running(home, set(), print) as services:
    (home.path / "held").touch()
    while not (home.path / "go").exists():
        time.sleep(0.02)
    with ownership.announce(home, services.endpoints):
        time.sleep(600)
"""

    def second():
        with running(home, set(), said.append) as services:
            return services.endpoints

    with ThreadPoolExecutor() as thread, command(home, code) as first:
        eventually((home.path / "held").exists)
        waiting = thread.submit(second)
        assert f"(process {first.pid}, since" in eventually(lambda: said)[0]
        assert not waiting.done()
        (home.path / "go").touch()
        assert waiting.result(30) == served(home)


def test_blocks_in_one_process_share_the_services(tmp_path):
    home, before = Home.open(tmp_path), psutil.Process().children(recursive=True)
    with running(home, set(), print) as outer, running(home, {"dask"}, print) as inner:
        assert inner is outer
    assert alive(psutil.Process().children(recursive=True)) == alive(before)


def test_nothing_outlives_a_killed_serve_and_the_next_has_its_ports(tmp_path):
    home = new_home(tmp_path, "workers = 1")
    busy = "from tests.infra.chores import linger; services.cluster().map(linger, home.path, [1])"
    code = SERVE.replace("True):", "True) as services:").replace("time.sleep(600)", busy)
    with command(home, code) as process:
        eventually(lambda: list(home.path.glob("pid-*")), 120)
        time.sleep(1)
        endpoints, started = served(home), psutil.Process(process.pid).children(recursive=True)
        assert len(started) == 8
        process.kill()
        process.wait()
        assert served(home) is None
        with running(home, set(), print, serving=True) as services:
            assert services.endpoints == endpoints
            eventually(lambda: not alive(started), 10)
            assert get(f"{endpoints.console_url}/api/studies").status_code == 401


def test_tasks_and_logs_are_recorded_before_the_server_stops(tmp_path):
    home = new_home(tmp_path)
    with running(home, {"prefect"}, print) as services, services.prefect():
        run_flow("brief", tasks=200)  # Enough to leave the server with a backlog.
    store = sqlite3.connect(home.path / "prefect/prefect.db")
    assert store.execute("SELECT state_type FROM task_run").fetchall() == [("COMPLETED",)] * 200
    assert store.execute("SELECT count(*) FROM log WHERE message = 'working'").fetchone() == (200,)
    store.close()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prefect", "mlflow"])
def test_a_server_that_dies_is_an_error_within_30_seconds(tmp_path, name, capfd):
    others, home, killed = descendants(f"servers.{name}"), new_home(tmp_path), []

    def kill():
        for server in set(alive(descendants(f"servers.{name}"))) - set(others):
            server.kill()
            killed.append(time.monotonic())

    with (
        pytest.raises(ServiceError, match="does not answer"),
        running(home, {name}, print) as services,
        getattr(services, name)() as client,
    ):
        if name == "prefect":
            run_flow("doomed", during=kill)
        else:
            kill()
            client.create_run("0")
    assert time.monotonic() - killed[0] < 30
    assert capfd.readouterr() == ("", "")


def test_looking_at_a_home_imports_no_service():
    code = (
        "import sys, thyroflow.infra.services, thyroflow.infra.execution.nodes\n"
        "print(*{'prefect', 'mlflow', 'distributed', 'boto3', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@pytest.mark.slow
def test_artifacts_go_to_s3_and_its_loss_is_a_service_error(tmp_path, monkeypatch):
    home = new_home(tmp_path / "home", f'artifacts = "s3://{BUCKET}/artifacts"')
    with ExitStack() as storage:
        aws = storage.enter_context(s3(tmp_path / "s3"))
        for name, value in aws.items():
            monkeypatch.setenv(name, value)
        with running(home, {"mlflow"}, print) as services:
            with services.mlflow() as client:
                run = client.create_run("0").info.run_id
                client.log_text(run, "weights", "model.txt")
                client.download_artifacts(run, "model.txt", str(tmp_path))
            assert (tmp_path / "model.txt").read_text() == "weights"
            assert not list(home.path.rglob("model.txt"))
            storage.close()
            with pytest.raises(ServiceError, match="MLflow"), services.mlflow() as client:
                client.log_text(run, "weights", "other.txt")
