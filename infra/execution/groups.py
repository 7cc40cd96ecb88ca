"""Gang scheduling, which Dask lacks: the ranks of a job start only when each has a process.

A group that does not fill in time is resubmitted, so two that each hold half of a cluster cannot
deadlock.
"""

import math
import queue
import random
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed.comm.addressing import get_address_host

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution.futures import Futures, Task
from thyroflow.infra.execution.messages import Died, LogMetric, Outcome, Pickled, Raised, Returned
from thyroflow.infra.execution.worker_tasks import run_rank, start_group

_LARGEST_GROUP = 8
_TRIES = 5
_FILL_SECONDS = (2, 6)
_GRACE_SECONDS = 3
"""An exception is held back this long, in case another rank's crash caused it."""
_CONFINED = (
    "Each network trains on one machine, because gradients travel unencrypted. If only trusted "
    "machines can reach the workers, set private_network = true to use several."
)


@dataclass
class _Group:
    job: int
    ranks: list[Task]
    host: str
    """The machine that it is confined to, if any."""
    deadline: float = math.inf
    """For filling, and later for the grace period."""
    ready: dict[int, tuple[str, str]] = field(default_factory=dict)
    """Each waiting or running rank's worker, and a free `host:port` there."""


class Groups:
    def __init__(
        self, futures: Futures, jobs: Sequence[Any], log_metric: LogMetric, private_network: bool
    ) -> None:
        self._private_network = private_network
        self._futures, self._jobs, self._log_metric = futures, jobs, log_metric
        self._connection = futures.connection
        self._groups: dict[str, _Group] = {}
        self._outcomes: dict[Task, Outcome | None] = {}
        self._failures: Counter[int] = Counter()
        self._results: dict[int, Any] = {}

    def run(self) -> list[Any]:
        events: queue.SimpleQueue[tuple[float, Sequence[Any]]] = queue.SimpleQueue()
        self._connection.client.subscribe_topic(self._futures.name, events.put)
        try:
            for job in range(len(self._jobs)):
                self._submit(job)
            while self._groups:
                self._outcomes |= self._futures.completed(0.05)
                while not events.empty():
                    _, (kind, *details) = events.get()
                    (self._log_metric if kind == "metric" else self._on_ready)(*details)
                self._futures.processes()  # Notices the workers that have left.
                for name, group in list(self._groups.items()):
                    if self._has_ended(group):
                        for task in self._groups.pop(name).ranks:
                            self._futures.cancel(task)
                        if group.job not in self._results:
                            self._submit(group.job)
        finally:
            with suppress(Exception):
                self._connection.client.unsubscribe_topic(self._futures.name)
        return [self._results[job] for job in range(len(self._jobs))]

    def _submit(self, job: int) -> None:
        size = min(max(1, self._futures.processes() // len(self._jobs)), _LARGEST_GROUP)
        host, workers = "", []
        if size > 1 and not self._private_network:
            host, free = self._freest_machine()
            workers = [w for w in self._futures.by_worker() if get_address_host(w) == host]
            if free < size:
                self._connection.say_once(_CONFINED)
                size = max(1, free)
        name, item = uuid.uuid4().hex, Pickled(self._jobs[job])
        ranks = [
            self._futures.submit(run_rank, item, name, rank, size, bool(host), on=workers)
            for rank in range(size)
        ]
        self._groups[name] = _Group(job, ranks, host)

    def _freest_machine(self) -> tuple[str, int]:
        free = Counter[str]()
        for worker, processes in self._futures.by_worker().items():
            free[get_address_host(worker)] += processes
        for group in self._groups.values():
            if group.host in free:
                free[group.host] -= len(group.ranks)
        return free.most_common(1)[0]

    def _on_ready(self, name: str, rank: int, worker: str, rendezvous: str) -> None:
        # A rank reports twice if Dask runs it again, for a worker whose loss ends the group.
        if not (group := self._groups.get(name)) or rank in group.ready:
            return
        if worker not in self._connection.threads:
            self._connection.refresh(recheck=True)
        group.ready[rank] = worker, rendezvous
        group.deadline = time.monotonic() + random.uniform(*_FILL_SECONDS)
        if len(group.ready) == len(group.ranks):
            group.deadline = math.inf
            workers = {worker for worker, _ in group.ready.values()}
            self._connection.run_on(workers, start_group, name, group.ready[0][1])

    def _has_ended(self, group: _Group) -> bool:
        outcomes = [self._outcomes[task] for task in group.ranks if task in self._outcomes]
        complete, late = len(outcomes) == len(group.ranks), time.monotonic() > group.deadline
        deaths = [outcome.reason for outcome in outcomes if isinstance(outcome, Died)]
        gone = {worker for worker, _ in group.ready.values()} - self._connection.threads.keys()
        if errors := [outcome.error.load() for outcome in outcomes if isinstance(outcome, Raised)]:
            group.deadline = min(group.deadline, time.monotonic() + _GRACE_SECONDS)
        values = [outcome.value for outcome in outcomes if isinstance(outcome, Returned)]
        if len(values) == len(group.ranks):
            self._results[group.job] = values[0].load()
            return True
        if deaths or gone or None in outcomes:
            self._failures[group.job] += 1
            if self._failures[group.job] == _TRIES:
                cure = " Lower batch_size under [model]." * any("memory" in d for d in deaths)
                raise ServiceError(
                    f"A training job was started {_TRIES} times and never finished: "
                    f"it {deaths[0] if deaths else 'lost its worker'}.{cure}"
                )
            return True
        if errors and (complete or late):
            # The ranks that only lost their peer raise RuntimeError.
            raise min(errors, key=lambda error: isinstance(error, RuntimeError))
        return late
