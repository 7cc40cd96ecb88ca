"""The services of one command, from start to stop."""

import dataclasses
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import SecretStr

from thyroflow.infra import alerts, private_api
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.services import clients, console, environment, ownership
from thyroflow.infra.services.endpoints import Endpoints
from thyroflow.infra.services.health import Probe, is_transient
from thyroflow.infra.services.launcher import TITLES, Launcher
from thyroflow.infra.storage.atomic import reporting_full_disk

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from thyroflow.infra.execution import Cluster

Need = Literal["prefect", "mlflow", "dask"]

_PROBE_SECONDS = 15
# Only for a server of our own that is alive: it may be migrating years of runs.
_START_SECONDS = 600
_ALREADY_SERVED = (
    "This home is already being served. Stop that `thyroflow serve`, and start one with all "
    "the studies."
)
_SUPPORTED = {
    "prefect": ("/api/admin/version", ">=3.9,<4"),
    "mlflow": ("/version", ">=3,<4"),
}
# Neither client has a class of exception for a request that its server failed to carry out.
_SERVER_FAULT = {
    "mlflow": "API request to .* failed with (exception|timeout|error code 5)",
    "prefect": "Server error '5",
}


class Services:
    """Made by `running`. Each accessor starts its service if need be, and waits for it."""

    def __init__(self, home: Home, say: Callable[[str], None], serving: bool) -> None:
        self._home, self._say = home, say
        self._launcher: Launcher | None = None
        self._cluster: Cluster | None = None
        self._starting = threading.RLock()
        self._reached: set[str] = set()
        self._users = 0
        with reporting_full_disk(), ExitStack() as stack:
            claim = stack.enter_context(ownership.claim(home, say))
            # Set now, because the caller imports Prefect while the servers start.
            variables = clients.prefect_home(home.folder("prefect"))
            variables |= environment.proxies() | {"THYROFLOW_HOME": str(home.path)}
            stack.enter_context(environment.replaced(variables))
            if isinstance(claim, Endpoints):
                if serving:
                    raise SettingsError(_ALREADY_SERVED)
                self.endpoints = claim
            else:
                alerts.check(home.settings)
                if serving:
                    console.require_protected(home)
                self.endpoints = Endpoints.of(home)
                self._launcher = Launcher(home, self.endpoints, claim, serving)
                stack.callback(self._launcher.close, self._reached)
                if serving:
                    self._start({"prefect", "mlflow", "dask"})
                    url = self._launcher.start_console()
                    self.endpoints = dataclasses.replace(self.endpoints, console_url=url)
                    stack.enter_context(ownership.announce(home, self.endpoints))
            self._stack = stack.pop_all()

    @contextmanager
    def prefect(self) -> Iterator[None]:
        """Point Prefect at the server, in this process and in those that it starts."""
        self._start({"prefect"})
        url, auth = str(self.endpoints.prefect_url), _reveal(self.endpoints.prefect_auth)
        key, settings = _reveal(self.endpoints.prefect_api_key), "prefect_auth or prefect_api_key"
        probe = Probe(TITLES["prefect"], url, "/api/admin/version", auth, settings, key)
        with (
            clients.prefect_at(url, auth, key, self._home.folder("prefect")),
            self._monitored("prefect", probe),
        ):
            yield

    @contextmanager
    def mlflow(self) -> Iterator["MlflowClient"]:
        """A client of the server, at which MLflow's own functions point meanwhile too."""
        self._start({"mlflow"})
        url, username = str(self.endpoints.mlflow_url), self.endpoints.mlflow_username
        password = _reveal(self.endpoints.mlflow_password)
        token = _reveal(self.endpoints.mlflow_token)
        probe = Probe(
            TITLES["mlflow"],
            url,
            "/api/2.0/mlflow/experiments/search?max_results=1",
            f"{username}:{password}" if username else None,
            "mlflow_username and mlflow_password, or mlflow_token",
            token,
        )
        with (
            clients.mlflow_at(url, username, password, token) as client,
            self._monitored("mlflow", probe),
        ):
            yield client

    def stored_model(self, name: str, number: int, run_id: str) -> Path | None:
        """A version's folder in the home's own MLflow, which saves starting and importing that."""
        settings = self._home.settings
        if settings.mlflow_url or settings.artifacts:
            return None
        return private_api.mlflow_model_folder(self._home.path / "mlflow", name, number, run_id)

    def cluster(self) -> "Cluster":
        self._start({"dask"})
        from thyroflow.infra.execution import Cluster

        with self._starting:
            if self._cluster is None:
                if address := self.endpoints.scheduler:
                    home, private = self._home, self._home.settings.private_network
                    cluster = Cluster(address, home.tls, self._say, home.cache, private)
                else:
                    cluster = Cluster(
                        self._local_scheduler(), self._home.path / "dask/tls", self._say
                    )
                self._cluster = self._stack.enter_context(closing(cluster))
            return self._cluster

    def check(self) -> None:
        """Raise ServiceError if a service that thyroflow started has stopped."""
        if self._launcher:
            self._launcher.check()
        elif not ownership.served(self._home):
            raise ServiceError("`thyroflow serve` has stopped. Run the command again.")

    def _start(self, needs: Collection[str]) -> None:
        if not self._launcher:
            return
        with self._starting:
            for name in ("prefect", "mlflow"):
                if name in needs and not getattr(self.endpoints, f"{name}_url"):
                    url: dict[str, Any] = {f"{name}_url": self._launcher.start_server(name)}
                    self.endpoints = dataclasses.replace(self.endpoints, **url)
            if "dask" in needs and not self.endpoints.scheduler:
                self._launcher.start_cluster()

    def _local_scheduler(self) -> str:
        file, deadline = self._home.path / "dask/scheduler", time.monotonic() + _START_SECONDS
        while not file.exists():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(
                    "The Dask cluster did not start. Read logs/dask.log in the home."
                )
            time.sleep(0.02)
        return file.read_text()

    @contextmanager
    def _monitored(self, name: str, probe: Probe) -> Iterator[None]:
        """Wait for a server, and if it fails later, turn its client's error into a ServiceError."""
        own = not getattr(self._home.settings, f"{name}_url")
        starting = own and name not in self._reached
        try:
            probe.require(_START_SECONDS if starting else _PROBE_SECONDS)
        except ServiceError:
            if starting:
                time.sleep(1)  # A process closes its sockets before it counts as ended.
                self.check()
            raise
        if not own and name not in self._reached:
            probe.require_version(*_SUPPORTED[name], _PROBE_SECONDS)
        self._reached.add(name)
        try:
            yield
        except Exception as error:
            if isinstance(error, ServiceError) or not is_transient(error):
                raise
            self._home.require_space()
            probe.require(5)
            if re.search(_SERVER_FAULT[name], str(error)):
                raise ServiceError(
                    f"{probe.title} at {probe.url} is up, but failed to carry out a request. "
                    "Its database or its artifact store may be down: read its log."
                ) from None
            raise


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


_open: dict[Path, Services] = {}
_opening = threading.RLock()


@contextmanager
def running(
    home: Home, needs: Collection[Need], say: Callable[[str], None], serving: bool = False
) -> Iterator[Services]:
    """Have the services of `home`. Those in `needs` start side by side, and this returns at once.

    Blocks within one process share the services, so that one flow can call another.
    """
    with _opening:
        if serving and home.path in _open:
            raise SettingsError(_ALREADY_SERVED)
        if home.path not in _open:
            _open[home.path] = Services(home, say, serving)
        services = _open[home.path]
        services._users += 1
    try:
        services._start(needs)
        yield services
    finally:
        with _opening:
            services._users -= 1
            if not services._users:
                del _open[home.path]
                services._stack.close()
