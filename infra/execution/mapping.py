"""Handing out items in batches, and finding those that no worker can finish."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import WorkerFailure
from thyroflow.infra.execution.messages import Ended, Outcome, Pickled, Raised
from thyroflow.infra.execution.shift import Shift, Task
from thyroflow.infra.execution.worker_tasks import BATCH_SECONDS, Batch, run_batch

_LARGEST_BATCH = 2000
_TRIES_IF_KILLED = 3
"""Tries alone, for an item whose process may have been killed for another reason."""
_FRUITLESS_BATCHES = 10
"""In a row, for each process, before the workers count as broken."""


class Mapping:
    def __init__(
        self,
        shift: Shift,
        items: Sequence[Any],
        seconds: float | None,
        gpu: bool,
        on_done: Callable[[int], None] | None,
    ) -> None:
        self._shift, self._items = shift, items
        self._seconds, self._gpu, self._on_done = seconds, gpu, on_done
        self._waiting = deque(range(len(items)))
        self._suspects: deque[int] = deque()
        self._failures: Counter[int] = Counter()
        self._running: dict[Task, list[int]] = {}
        self._results: dict[int, Any] = {}
        self._batch_size = 1
        self._fruitless = 0

    def run(self) -> list[Any]:
        while len(self._results) < len(self._items):
            slots = self._shift.slots(self._gpu)
            if self._fruitless > _FRUITLESS_BATCHES * sum(slots.values()):
                raise ServiceError(
                    "The workers keep failing before they finish anything. They may lack memory: "
                    "check worker_memory, or run with --verbose."
                )
            self._hand_out(slots)
            finished = len(self._results)
            for task in self._shift.ended(0.25):
                self._take_in(self._running.pop(task), *(task.result or ([], 0)))
            if self._on_done and len(self._results) > finished:
                self._on_done(len(self._results) - finished)
        return [self._results[index] for index in range(len(self._items))]

    def _hand_out(self, slots: dict[str, int]) -> None:
        busy = Counter(task.worker for task in self._running)
        reserved = {
            t.worker for t, indices in self._running.items() if indices[0] in self._failures
        }
        free = [
            (n, w) for w, count in slots.items() if w not in reserved for n in range(busy[w], count)
        ]
        for _, worker in sorted(free):
            if self._waiting:
                # Batches shrink towards the end, so that all processes finish together.
                share = len(self._waiting) // (2 * sum(slots.values())) + 1
                size = min(self._batch_size, share)
                self._start(worker, [self._waiting.popleft() for _ in range(size)])
            elif self._suspects and not busy[worker]:
                self._start(worker, [self._suspects.popleft()])
            busy[worker] += 1

    def _start(self, worker: str, indices: list[int]) -> None:
        items = [Pickled(self._items[index]) for index in indices]
        batch = Batch(self._shift.token, items, self._seconds, alone=indices[0] in self._failures)
        self._running[self._shift.start(worker, run_batch, batch)] = indices

    def _take_in(self, indices: list[int], outcomes: list[Outcome], seconds: float) -> None:
        queue = self._suspects if indices[0] in self._failures else self._waiting
        queue.extendleft(reversed(indices[len(outcomes) :]))
        self._fruitless = 0 if outcomes else self._fruitless + 1
        if outcomes:
            fitting = int(BATCH_SECONDS * len(outcomes) / max(seconds, 1e-6))
            self._batch_size = max(1, min(fitting, 8 * self._batch_size, _LARGEST_BATCH))
        for index, outcome in zip(indices, outcomes, strict=False):
            if isinstance(outcome, Raised):
                raise outcome.error.open()
            if not isinstance(outcome, Ended):
                self._results[index] = outcome.value.open()
                continue
            self._failures[index] += 1
            if self._failures[index] > (_TRIES_IF_KILLED if outcome.outside else 1):
                self._results[index] = WorkerFailure(outcome.reason)
            else:
                self._suspects.append(index)
