"""Starting and stopping the servers of the command that owns the home."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.execution.certificates import issue_certificates
from thyroflow.infra.execution.reaper import ProcessReaper, kill_tree
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance import logs
from thyroflow.infra.maintenance.upgrades import refuse_newer_store
from thyroflow.infra.services import console
from thyroflow.infra.services.endpoints import Endpoints
from thyroflow.infra.settings import verbose
from thyroflow.infra.storage import atomic_write, mirror
from thyroflow.infra.storage.atomic import reporting_full_disk, sweep

TITLES = {
    "prefect": "The Prefect server",
    "mlflow": "The MLflow server",
    "console": "The console",
    "dask": "The Dask cluster",
}
_USUAL_PORTS = {"prefect": 4200, "mlflow": 5000, "console": 4300}
_PROGRAMS = {name: f"thyroflow.infra.services.servers.{name}" for name in TITLES} | {
    "console": "thyroflow.flows.console"
}
_FOREIGN = ("PREFECT_", "MLFLOW_", "_MLFLOW_", "DASK_", "OTEL_")


class Launcher:
    def __init__(self, home: Home, endpoints: Endpoints, lock: int, serving: bool) -> None:
        self._home = home
        self._credentials = f"{endpoints.username}:{endpoints.password.get_secret_value()}"
        self._serving = serving
        mirror.evict(home.path)
        sweep(home.path)
        logs.trim(home)
        home.require_space()
        home.keep_reserve()
        self._reaper = ProcessReaper([lock], every_descendant=serving)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_server(self, name: str) -> str:
        """Start Prefect or MLflow, and return its URL at once: requests queue until it is ready."""
        refuse_newer_store(self._home.path, name)
        with self._listen(name) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            variables = {"THYROFLOW_SIGN_IN": self._credentials, "THYROFLOW_OWN_URL": url}
            variables["THYROFLOW_KEEP_DAYS"] = str(self._home.settings.keep_days)
            if self._home.settings.artifacts:
                variables["THYROFLOW_ARTIFACTS"] = self._home.settings.artifacts
            self._spawn(name, self._home.folder(name), variables, [listener.fileno()])
        return url

    def start_console(self) -> str:
        host, port = self._home.settings.console_host, self._home.settings.console_port
        try:
            listener = _bound(host, port) if port else self._listen("console", host)
        except OSError as error:
            raise SettingsError(
                f"The console cannot listen at {host}: {os.strerror(error.errno or 0)}. "
                "Change console_host or console_port."
            ) from None
        with listener:
            url = console.address(self._home, listener.getsockname()[1])
            variables = {"THYROFLOW_HOME": str(self._home.path)}
            self._spawn("console", self._home.path, variables, [listener.fileno()])
        return url

    def start_cluster(self) -> None:
        if "dask" in self._processes:
            return
        shutil.rmtree(self._home.path / "dask", ignore_errors=True)
        folder, settings = self._home.folder("dask"), self._home.settings
        issue_certificates(folder / "tls", days=3650)
        variables = {
            "THYROFLOW_WORKERS": str(settings.workers or ""),
            "THYROFLOW_WORKER_MEMORY": str(int(settings.worker_memory or 0) or ""),
            # Workers import what this process can, a notebook's own modules included.
            "THYROFLOW_IMPORT_PATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path),
        }
        self._spawn("dask", folder, variables)

    def check(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                self._home.require_space()
                raise ServiceError(
                    f"{TITLES[name]} has stopped. Run the command again, and if this recurs, "
                    f"read logs/{name}.log in the home."
                )

    def close(self, used: Collection[str]) -> None:
        """Stop everything. Only a server in `used` can have anything left to record."""
        prefect = self._processes.get("prefect")
        try:
            # The others have committed all that they confirmed. Prefect records tasks later.
            if prefect and (self._serving or "prefect" in used):
                prefect.terminate()
                with suppress(subprocess.TimeoutExpired):
                    prefect.wait(30)
        finally:
            for process in self._processes.values():
                kill_tree(process)
            self._reaper.close()

    def _listen(self, name: str, host: str = "127.0.0.1") -> socket.socket:
        """Under `serve`, the port of last time if that is free, so that bookmarks keep working."""
        if not self._serving:
            return _bound(host, 0)
        record = self._home.path / "ports" / name
        wanted = int(record.read_text()) if record.exists() else _USUAL_PORTS[name]
        try:
            listener = _bound(host, wanted)
        except OSError:
            listener = _bound(host, 0)
        with atomic_write(record) as draft:
            draft.write_text(str(listener.getsockname()[1]))
        return listener

    def _spawn(
        self, name: str, folder: Path, variables: Mapping[str, str], sockets: Sequence[int] = ()
    ) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN)}
        log = self._home.folder("logs") / f"{name}.log"
        with reporting_full_disk(), ExitStack() as files:
            output = 2 if verbose() else files.enter_context(log.open("ab")).fileno()
            self._processes[name] = self._reaper.spawn(
                _PROGRAMS[name],
                *map(str, sockets),
                *(["--serving"] if self._serving else []),
                pass_fds=sockets,
                cwd=folder,
                env={**inherited, "MLFLOW_DISABLE_TELEMETRY": "true", **variables},
                stdout=output,
                stderr=output,
            )


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)
