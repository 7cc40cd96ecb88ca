"""Running each job on several worker processes at once.

Members first take a thread each, and start only when all have one. A group that does not fill
in time gives its threads back, so two commands that each hold half of a cluster cannot deadlock.
"""

import queue
import random
import time
import uuid
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import LogMetric
from thyroflow.infra.execution.messages import Ended, Outcome, Pickled, Raised, Returned
from thyroflow.infra.execution.shift import Shift, Task
from thyroflow.infra.execution.worker_tasks import Seat, begin, run_member

_LARGEST_GROUP = 8
_TRIES = 5
_FILL_SECONDS = (2, 6)
_INQUEST_SECONDS = 3
"""How long an exception waits for word that it was only the echo of another member's death."""


@dataclass
class _Group:
    job: int
    members: list[Task]
    deadline: float | None
    """For filling, and later for the inquest."""
    offers: dict[int, str] = field(default_factory=dict)
    outcomes: dict[Task, Outcome] = field(default_factory=dict)


class Groups:
    def __init__(self, shift: Shift, jobs: Sequence[Any], log_metric: LogMetric) -> None:
        self._shift, self._jobs, self._log_metric = shift, jobs, log_metric
        self._topic = f"thyroflow-{shift.token}"
        self._events: queue.SimpleQueue[tuple[float, Sequence[Any]]] = queue.SimpleQueue()
        self._waiting = deque(range(len(jobs)))
        self._groups: dict[str, _Group] = {}
        self._losses: Counter[int] = Counter()
        self._results: dict[int, Any] = {}

    def run(self) -> list[Any]:
        client = self._shift.crew.client
        client.subscribe_topic(self._topic, self._events.put)
        try:
            while len(self._results) < len(self._jobs):
                self._form(self._shift.slots(gpu=True))
                ended = self._shift.ended(0.05)
                self._hear()
                for name, group in list(self._groups.items()):
                    for task in set(ended) & set(group.members):
                        group.outcomes[task] = task.result or Ended("lost its worker")
                    if self._is_over(group):
                        for task in self._groups.pop(name).members:
                            self._shift.cancel(task)
        finally:
            with suppress(Exception):
                client.unsubscribe_topic(self._topic)
        return [self._results[job] for job in range(len(self._jobs))]

    def _form(self, slots: dict[str, int]) -> None:
        busy = Counter(task.worker for group in self._groups.values() for task in group.members)
        free = [worker for worker, count in slots.items() for _ in range(busy[worker], count)]
        size = min(max(1, sum(slots.values()) // len(self._jobs)), _LARGEST_GROUP)
        while self._waiting and len(free) >= size:
            job, name = self._waiting.popleft(), uuid.uuid4().hex
            sealed = Pickled(self._jobs[job])
            seats = [
                Seat(self._shift.token, sealed, self._topic, name, r, size) for r in range(size)
            ]
            members = [self._shift.start(free.pop(0), run_member, seat) for seat in seats]
            self._groups[name] = _Group(job, members, None)

    def _hear(self) -> None:
        while not self._events.empty():
            _, (kind, *details) = self._events.get()
            if kind == "metric":
                self._log_metric(*details)
                continue
            name, rank, offer = details
            if group := self._groups.get(name):
                group.offers[rank] = offer
                group.deadline = time.monotonic() + random.uniform(*_FILL_SECONDS)
                if len(group.offers) == len(group.members):
                    group.deadline = None
                    crew, workers = self._shift.crew, list({task.worker for task in group.members})
                    crew.ask(
                        crew.client.run,
                        begin,
                        name,
                        group.offers[0],
                        workers=workers,
                        on_error="ignore",
                    )

    def _is_over(self, group: _Group) -> bool:
        outcomes = list(group.outcomes.values())
        complete = len(outcomes) == len(group.members)
        late = group.deadline is not None and time.monotonic() > group.deadline
        if ended := [outcome for outcome in outcomes if isinstance(outcome, Ended)]:
            self._losses[group.job] += 1
            if self._losses[group.job] == _TRIES:
                raise ServiceError(
                    f"A training job was started {_TRIES} times and never finished: "
                    f"it {ended[0].reason}."
                )
        elif errors := [outcome.error for outcome in outcomes if isinstance(outcome, Raised)]:
            if complete or late:
                # The members that only lost their peer raise RuntimeError.
                raise min((e.open() for e in errors), key=lambda e: isinstance(e, RuntimeError))
            group.deadline = group.deadline or time.monotonic() + _INQUEST_SECONDS
            return False
        elif complete and isinstance(first := group.outcomes[group.members[0]], Returned):
            self._results[group.job] = first.value.open()
            return True
        elif not late:
            return False
        self._waiting.appendleft(group.job)
        return True
