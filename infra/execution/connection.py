"""The connection to a Dask scheduler, and which of its workers may run our tasks."""

import logging
import socket
import ssl
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
from distributed import Client, Security
from distributed.versions import VersionMismatchWarning

from thyroflow.infra import private_api, storage
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.execution.certificates import security
from thyroflow.infra.execution.gpus import Gpu
from thyroflow.infra.execution.worker_tasks import describe
from thyroflow.infra.release import DASK, RELEASE
from thyroflow.infra.settings import verbose

RELEASE_KEY = "thyroflow-release"
_REQUEST_SECONDS = 20
_REFRESH_SECONDS = 0.5
_SAMPLED_FOLDERS = 64


class Connection:
    def __init__(self, address: str, tls: Path, say: Callable[[str], None]) -> None:
        self.client = connect(address, tls)
        self.address, self._say = address, say
        self.release: str | None = self._request(self.client.get_metadata, [RELEASE_KEY], None)
        """None for a scheduler that thyroflow did not start, whose cluster may be adaptive."""
        self.dask: str = self._request(private_api.scheduler_release, self.client)
        self.locations: tuple[str, ...] = ()
        # These three are by worker address, and the first two hold only accepted workers.
        self.threads: dict[str, int] = {}
        self.gpus: dict[str, int] = {}
        self.refusals: dict[str, str] = {}
        self._devices: dict[str, Gpu] = {}
        self._said: set[str] = set()
        self._refreshed = 0.0
        self._lock = threading.Lock()

    def require_readable(self, locations: Iterable[str]) -> None:
        # One file stands for its folder, and folders spread over the sorted list for the rest.
        by_folder = sorted({each.rpartition("/")[0]: each for each in locations}.values())
        sample = by_folder[:: len(by_folder) // _SAMPLED_FOLDERS + 1] + by_folder[-1:]
        self.locations = tuple({*self.locations, *filter(storage.readable, sample)})
        self.refresh(recheck=True)

    def refresh(self, recheck: bool = False) -> None:
        """Check the workers that have joined, or all."""
        with self._lock:
            if not recheck and time.monotonic() - self._refreshed < _REFRESH_SECONDS:
                return
            threads = self._request(self.client.nthreads)
            gpus = {w: n for w, n in self.gpus.items() if w in threads}
            refusals = {w: text for w, text in self.refusals.items() if w in threads}
            unchecked = threads.keys() - refusals.keys() - (set() if recheck else gpus.keys())
            for worker, reply in self.run_on(unchecked, describe, self.locations).items():
                if isinstance(reply, OSError):
                    continue  # It is leaving, or is asked again at the next refresh.
                if fault := self._fault(reply):
                    refusals[worker] = f"The worker at {worker} was refused: it {fault}."
                    self._say(refusals[worker])
                    gpus.pop(worker, None)
                else:
                    gpus[worker] = min(reply.gpus, threads[worker])
                    self._devices[worker] = reply.gpu
            self.threads = {worker: threads[worker] for worker in gpus}
            self.gpus, self.refusals, self._refreshed = gpus, refusals, time.monotonic()

    def say_devices(self) -> None:
        """Where work that prefers a GPU goes, and why not to the other GPUs."""
        for fault in {self._devices[worker].fault for worker in self.threads} - {""}:
            self.say_once(fault)
        names = Counter[str]()
        for worker, count in self.gpus.items():
            names[self._devices[worker].name] += count
        cards = ", ".join(f"{count} × {name}" for name, count in sorted((+names).items()))
        self.say_once(f"Networks run on {cards or 'CPUs'}.")

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def run_on(self, workers: Collection[str], *call: Any) -> Any:
        """The result or the exception of `call` on each of `workers`, outside their threads."""
        options = {"workers": list(workers), "on_error": "return"}
        return self._request(self.client.run, *call, **options) if workers else {}

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=2)

    def _request(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call one of the client's methods, which have no timeout of their own."""

        async def call() -> Any:
            return await method(*arguments, **options)

        if self.client.status == "running":
            with suppress(OSError, RuntimeError):
                return self.client.sync(call, callback_timeout=_REQUEST_SECONDS)
        raise unreachable(self.address)

    def _fault(self, reply: Any) -> str | None:
        if isinstance(reply, Exception):
            return f"cannot run thyroflow {RELEASE} ({type(reply).__name__})"
        if reply[0] != RELEASE:
            return f"has thyroflow {reply[0]}, and this is {RELEASE}"
        if reply.dask != DASK:
            return f"has Dask {reply.dask}, and this machine has {DASK}"
        deleted = {location for location in reply.unreadable if not storage.readable(location)}
        self.locations = tuple(each for each in self.locations if each not in deleted)
        if unreadable := len(reply.unreadable) - len(deleted):
            return (
                f"cannot read {unreadable} of {len(self.locations)} sampled files of the data "
                "and the cache, which it needs under the same paths as this machine"
            )
        return None


def silence_logs() -> None:
    if not verbose():
        for name in ("distributed", "distributed.client", "distributed.gc", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # The shared argument is sent as one large task on purpose.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def connect(address: str, tls: Path) -> Client:
    """A client that is not Dask's default one. Only a tcp:// address goes without TLS."""
    silence_logs()
    credentials = Security() if address.startswith("tcp://") else security(tls)
    try:
        _probe(address, credentials)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(address, security=credentials, set_as_default=False, timeout=10)
    except ssl.SSLError as error:
        raise SettingsError(
            f"The certificates in {tls} do not fit the scheduler at {address} "
            f"({getattr(error, 'verify_message', 'refused')}). "
            "Copy the scheduler's tls folder there."
        ) from None
    except OSError:
        raise unreachable(address) from None


def unreachable(address: str) -> ServiceError:
    return ServiceError(
        f"The Dask scheduler at {address} does not answer. Run the command again when it is up."
    )


def _probe(address: str, credentials: Security) -> None:
    """Dask reports every failure to connect as a timeout, so find the cause first."""
    try:
        parts = urlsplit(address)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise SettingsError(f"{address} is not a scheduler's address. Write it as HOST:PORT.")
    with socket.create_connection((host, port), timeout=10) as plain:
        if context := credentials.get_connection_args("client")["ssl_context"]:
            # A scheduler sends its handshake only if it accepts the certificate.
            with context.wrap_socket(plain, suppress_ragged_eofs=False) as secure:
                secure.recv(1)
