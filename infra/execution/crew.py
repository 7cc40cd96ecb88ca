"""The workers that may take this command's work. They come and go."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from thyroflow.infra import storage
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import connection, worker_tasks
from thyroflow.infra.execution.messages import Pickled
from thyroflow.infra.execution.shift import Shift
from thyroflow.infra.release import RELEASE

NO_WORKER_SECONDS = 25.0
_ROLL_CALL_SECONDS = 0.5
_SAMPLED_FOLDERS = 64


class Crew:
    def __init__(self, address: str, tls: Path, say: Callable[[str], None]) -> None:
        self.client = connection.connect(address, tls)
        self._address, self._say = address, say
        self._locations: list[str] = []
        self._threads: dict[str, int] = {}
        self._has_gpu: dict[str, bool] = {}
        """For each worker that was admitted."""
        self._refusals: dict[str, str] = {}
        self._called = 0.0
        self._lock = threading.Lock()

    def slots(self, gpu: bool) -> dict[str, int]:
        """The admitted workers' numbers of processes, by address. Waits while there are none."""
        deadline = time.monotonic() + NO_WORKER_SECONDS
        while True:
            with self._lock:
                if time.monotonic() - self._called > _ROLL_CALL_SECONDS:
                    self._roll_call()
                admitted = {a: n for a, n in self._threads.items() if a in self._has_gpu}
                preferred = {a: n for a, n in admitted.items() if gpu and self._has_gpu[a]}
                refusals = [self._refusals[a] for a in self._threads if a in self._refusals]
            if admitted:
                return preferred or admitted
            if time.monotonic() > deadline:
                raise ServiceError(
                    " ".join([f"The scheduler at {self._address} has no worker for us.", *refusals])
                    + " Start one with `thyroflow worker`, and run the command again."
                )
            time.sleep(0.1)

    def present(self, worker: str) -> bool:
        return worker in self._threads

    def require_sight(self, locations: Iterable[str]) -> None:
        # One file stands for its folder, and folders spread over the sorted list for the rest.
        by_folder = sorted({each.rpartition("/")[0]: each for each in locations}.values())
        sample = by_folder[:: len(by_folder) // _SAMPLED_FOLDERS + 1] + by_folder[-1:]
        visible = [location for location in sample if storage.readable(location)]
        with self._lock:
            if new := sorted(set(visible) - set(self._locations)):
                self._locations += new
                self._has_gpu.clear()
            self._roll_call()

    @contextmanager
    def shift(self, function: Callable[..., Any], shared: object) -> Iterator[Shift]:
        shift = Shift(self, Pickled((function, shared)))
        try:
            yield shift
        finally:
            shift.close()

    def ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call one of the client's methods, which left alone may wait for good."""
        if self.client.status != "running":
            raise connection.unreachable(self._address)

        async def answer() -> Any:
            return await request(*arguments, **options)

        try:
            return self.client.sync(answer, callback_timeout=connection.ANSWER_SECONDS)
        except (OSError, RuntimeError):
            raise connection.unreachable(self._address) from None

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=2)

    def _roll_call(self) -> None:
        self._threads = self.ask(self.client.nthreads)
        if new := [a for a in self._threads if a not in self._has_gpu and a not in self._refusals]:
            answers = self.ask(
                self.client.run,
                worker_tasks.describe,
                self._locations,
                workers=new,
                on_error="return",
            )
            for worker, answer in answers.items():
                self._judge(worker, answer)
        self._called = time.monotonic()

    def _judge(self, worker: str, answer: Any) -> None:
        if isinstance(answer, OSError):
            return  # It is leaving, or is asked again at the next roll call.
        if isinstance(answer, Exception):
            fault = f"cannot run thyroflow {RELEASE} ({type(answer).__name__})"
        elif answer[0] != RELEASE:
            fault = f"has thyroflow {answer[0]}, and this is {RELEASE}"
        elif unseen := [location for location in answer[2] if storage.readable(location)]:
            fault = (
                f"cannot read {len(unseen)} of {len(self._locations)} sampled files of the data "
                "and the cache, which it needs under the same paths as this machine"
            )
        else:
            self._has_gpu[worker] = answer[1]
            return
        self._refusals[worker] = f"The worker at {worker} was refused: it {fault}."
        self._say(self._refusals[worker])
