"""A team's infrastructure for tests: PostgreSQL, S3, and the whole stack on separate networks."""

import json
import os
import pwd
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.infra.processes import eventually, free_ports
from thyroflow.infra.execution.reaper import kill_tree

ROOT = Path(__file__).parents[2]
IMPORT_PATH = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
BUCKET = "thyroflow"
LOOPBACK = "127.0.0.1"


def program(name):
    """A program's path. Its absence fails in CI and skips elsewhere."""
    debian = [str(folder) for folder in Path("/usr/lib/postgresql").glob("*/bin")]
    places = [*debian, os.environ["PATH"], str(Path(sys.executable).parent), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(places)) or _lacking(f"{name} is not on PATH")


def _lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@dataclass(frozen=True)
class Host:
    """Where a command runs: here, or in a network namespace."""

    ip: str = LOOPBACK
    enter: tuple[str, ...] = ()

    def run(self, *command, env=None, **options):
        options = {"capture_output": True, "text": True, "timeout": 900, **options}
        command = [*self.enter, *map(str, command)]
        return subprocess.run(command, env=_environment(env), check=False, **options)

    def must(self, *command, **options):
        done = self.run(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def background(self, *command, log, env=None, **options):
        with log.open("ab") as output:
            process = subprocess.Popen(
                [*self.enter, *map(str, command)],
                env=_environment(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        try:
            yield process
        finally:
            kill_tree(process)

    def wait(self, process, log, *command, **options):
        """Wait until `command` succeeds, for as long as `process` lives."""

        def succeeds():
            assert process.poll() is None, log.read_text()
            return self.run(*command, **options).returncode == 0

        eventually(succeeds, 300)

    def wait_for_url(self, process, log, url):
        self.wait(process, log, sys.executable, "-Ic", _AWAIT_URL, url)


HERE = Host()
_AWAIT_URL = """
import sys, time, urllib.request
time.sleep(1)
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1], timeout=60)
"""
_MAKE_BUCKET = f"import boto3; boto3.client('s3').create_bucket(Bucket={BUCKET!r})"


def _environment(extra):
    foreign = ("THYROFLOW_", "PREFECT_", "MLFLOW_", "AWS_", "PG")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {**kept, "no_proxy": "*", "NO_PROXY": "*", **(extra or {})}


@dataclass(frozen=True)
class Postgres:
    host: Host
    port: int
    password: str

    def url(self, name, driver="postgresql"):
        return f"{driver}://thyroflow:{self.password}@{self.host.ip}:{self.port}/{name}"

    def database(self, name, driver="postgresql"):
        """Create a database, and return its URL."""
        self.host.must(program("psql"), self.url("postgres"), "-c", f"CREATE DATABASE {name}")
        return self.url(name, driver)


@contextmanager
def postgres(host=HERE):
    server = Postgres(host, free_ports(1)[0], secrets.token_hex(12))
    # Not under pytest's folder, which the user that PostgreSQL needs instead of root cannot enter.
    with tempfile.TemporaryDirectory(prefix="thyroflow-postgres-") as name:
        folder, user = Path(name), []
        data, log = folder / "data", folder / "log"
        (folder / "password").write_text(server.password)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            user = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
            user.append("--clear-groups")
        options = "--username=thyroflow --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync"
        initdb = [program("initdb"), data, f"--pwfile={folder}/password", *options.split()]
        host.must(*user, *initdb, cwd=folder)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        listen = ["-D", data, "-h", host.ip, "-p", server.port, "-k", "", "-F"]
        with host.background(*user, program("postgres"), *listen, log=log, cwd=folder) as process:
            host.wait(process, log, program("pg_isready"), "-h", host.ip, "-p", server.port)
            try:
                yield server
            finally:
                process.send_signal(3)  # An immediate shutdown, which frees its shared memory.
                process.wait(30)


@contextmanager
def s3(folder, host=HERE):
    """SeaweedFS with the bucket `thyroflow`. Yields the AWS_* variables that lead to it."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://{host.ip}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "thyroflow",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "log"
    with tempfile.TemporaryDirectory() as sockets:
        command = [
            *(program("weed"), "server", f"-dir={folder}", "-master.telemetry=false"),
            *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-s3", f"-s3.ip.bind={host.ip}"),
            *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *(f"-{part}.localSocket={sockets}/{part}" for part in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with host.background(*command, log=log, env=variables, cwd=folder) as process:
            host.wait_for_url(process, log, f"{variables['AWS_ENDPOINT_URL']}/status")
            host.wait(process, log, sys.executable, "-c", _MAKE_BUCKET, env=variables)
            yield variables


@contextmanager
def hosts(count, folder):
    """Network namespaces on a bridge of their own, with no route to anywhere else."""
    ip = program("ip")
    if HERE.run(program("unshare"), "--net", "true").returncode:
        _lacking("network namespaces need root")
    with ExitStack() as stack:
        made = []
        for number in range(1, count + 1):
            hold = HERE.background("unshare", "--net", "sleep", "infinity", log=folder / "net.log")
            pid = stack.enter_context(hold).pid
            space = Path(f"/proc/{pid}/ns/net")
            eventually(lambda space=space: space.readlink() != Path("/proc/self/ns/net").readlink())
            host = Host(f"10.77.0.{number}", (program("nsenter"), f"--net={space}"))
            if made:
                cable = f"link add name to{number} type veth peer name lan netns {pid}"
                made[0].must(ip, *cable.split())
                made[0].must(ip, "link", "set", f"to{number}", "master", "lan", "up")
            else:
                host.must(ip, "link", "add", "name", "lan", "type", "bridge")
            for step in (f"address add {host.ip}/24 dev lan", "link set lan up", "link set lo up"):
                host.must(ip, *step.split())
            made.append(host)
        yield made


@dataclass(frozen=True)
class Team:
    desk: Host
    """The machine on which people run commands."""
    variables: dict[str, str]
    folder: Path
    workers: list[subprocess.Popen]

    def thyroflow(self, *arguments):
        """Run a command that must succeed, and return its JSON."""
        command = [program("thyroflow"), *arguments, "--json"]
        return json.loads(self.desk.must(*command, env=self.variables))

    def background(self, *arguments):
        log = self.folder / f"{arguments[0]}.log"
        return self.desk.background(program("thyroflow"), *arguments, log=log, env=self.variables)

    def python(self, code, *arguments):
        return self.desk.must(sys.executable, "-c", code, *arguments, env=self.variables)


@contextmanager
def stack(folder, data):
    """The services of compose.yaml on one host, a worker on each of two more, and a desk."""
    folder.mkdir(parents=True, exist_ok=True)
    password, thyroflow = secrets.token_hex(12), program("thyroflow")
    with ExitStack() as running:
        server, desk, *machines = running.enter_context(hosts(4, folder))
        database = running.enter_context(postgres(server))
        aws = running.enter_context(s3(folder / "s3", server))
        common = aws | {"DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
        common["THYROFLOW_TLS"] = str(folder / "tls")
        address = f"tls://{server.ip}:8786"

        def start(host, name, *command, **variables):
            log = folder / f"{name}.log"
            env = common | {"THYROFLOW_HOME": str(folder / name)} | variables
            started = host.background(*command, log=log, env=env, cwd=folder)
            return running.enter_context(started), log

        def wait_for_word(process, log, word):
            eventually(lambda: word in log.read_text() or process.poll() is not None, 300)
            assert process.poll() is None, log.read_text()

        prefect = start(
            server,
            "prefect",
            *(program("prefect"), "server", "start", "--host", server.ip, "--no-ui"),
            PREFECT_HOME=str(folder / "prefect"),
            PREFECT_SERVER_DATABASE_CONNECTION_URL=database.database(
                "prefect", "postgresql+asyncpg"
            ),
            PREFECT_SERVER_API_AUTH_STRING=f"thyroflow:{password}",
            PREFECT_SERVER_CSRF_PROTECTION_ENABLED="true",
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
        )
        users = database.database("mlflow_auth", "postgresql+psycopg")
        shipped = (ROOT / "infra/deploy/mlflow-auth.ini").read_text()
        (folder / "auth.ini").write_text(
            shipped.replace("postgresql+psycopg://thyroflow@postgres/mlflow_auth", users)
        )
        mlflow = start(
            server,
            "mlflow",
            *(program("mlflow"), "server", "--app-name", "basic-auth", "--host", server.ip),
            *("--workers", "1", "--artifacts-destination", f"s3://{BUCKET}/artifacts"),
            *("--backend-store-uri", database.database("mlflow", "postgresql+psycopg")),
            MLFLOW_AUTH_CONFIG_PATH=str(folder / "auth.ini"),
            MLFLOW_AUTH_ADMIN_PASSWORD=password,
            MLFLOW_FLASK_SERVER_SECRET_KEY=secrets.token_hex(24),
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        scheduler = start(
            server, "scheduler", thyroflow, "scheduler", "--host", server.ip, "--port", 8786
        )
        wait_for_word(*scheduler, "Listening")
        join = [thyroflow, "worker", address, "--data", data, "--processes", 1]
        workers = [start(host, f"worker{n}", *join) for n, host in enumerate(machines)]
        for worker in workers:
            wait_for_word(*worker, "Joined")
        server.wait_for_url(*prefect, f"http://{server.ip}:4200/api/health")
        server.wait_for_url(*mlflow, f"http://{server.ip}:5000/health")
        settings = {
            "THYROFLOW_HOME": str(folder / "desk"),
            "THYROFLOW_LEDGER_URL": database.database("ledger"),
            "THYROFLOW_PREFECT_URL": f"http://{server.ip}:4200",
            "THYROFLOW_PREFECT_AUTH": f"thyroflow:{password}",
            "THYROFLOW_MLFLOW_URL": f"http://{server.ip}:5000",
            "THYROFLOW_MLFLOW_USERNAME": "thyroflow",
            "THYROFLOW_MLFLOW_PASSWORD": password,
            "THYROFLOW_CACHE": f"s3://{BUCKET}/cache",
            "THYROFLOW_SCHEDULER": address,
        }
        yield Team(desk, common | settings, folder, [process for process, _ in workers])
