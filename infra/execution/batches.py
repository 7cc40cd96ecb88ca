"""Mapping in batches, since a Dask task costs milliseconds, and isolating the items that fail."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution.futures import Futures, Task
from thyroflow.infra.execution.messages import Died, Outcome, Pickled, Raised, WorkerFailure
from thyroflow.infra.execution.worker_tasks import BATCH_SECONDS, run_batch

_LARGEST_BATCH = 2000
_SHRINKING = 5
"""The most by which batches shrink. With many workers, smaller ones would swamp the scheduler."""
_BACKLOG = 16
"""Batches submitted for each process. An adaptive cluster grows above five seconds' worth."""
_RETRIES_IF_KILLED = 3
_EMPTY_BATCHES = 2 * _BACKLOG
"""In a row, for each process, before the workers count as broken."""


class BatchedMap:
    def __init__(self, futures: Futures, items: Sequence[Any], seconds: float | None) -> None:
        self._futures, self._items, self._seconds = futures, items, seconds
        self._pending = deque(range(len(items)))
        self._failures: Counter[int] = Counter()
        """For the items to retry, which run one at a time once the others are done."""
        self._submitted: dict[Task, list[int]] = {}
        self._results: dict[int, Any] = {}
        self._batch_size: int | None = None
        self._empty_batches = 0

    def run(self, on_done: Callable[[int], None] | None) -> list[Any]:
        while (finished := len(self._results)) < len(self._items):
            processes = self._futures.processes()
            if self._empty_batches > _EMPTY_BATCHES * processes:
                raise ServiceError(
                    "The workers keep failing before they finish anything. They may lack memory: "
                    "check worker_memory, or run with --verbose."
                )
            # Until an item has been timed, each is a task of its own.
            backlog = _BACKLOG * processes if self._batch_size else processes + 1
            while self._pending and len(self._submitted) < backlog:
                # Batches shrink towards the end, so that all processes finish together.
                most, share = self._batch_size or 1, len(self._pending) // (2 * processes) + 1
                least = min(most // _SHRINKING, len(self._items) // (2 * processes))
                size = min(max(share, least), most, len(self._pending))
                self._submit([self._pending.popleft() for _ in range(size)], alone=False)
            if not self._submitted:
                self._submit([next(iter(self._failures))], alone=True)
            for task, result in self._futures.completed(0.25).items():
                self._collect(self._submitted.pop(task), *(result or ([], 0)))
            if on_done and len(self._results) > finished:
                on_done(len(self._results) - finished)
        return [self._results[index] for index in range(len(self._items))]

    def _submit(self, indices: list[int], alone: bool) -> None:
        items = [Pickled(self._items[index]) for index in indices]
        self._submitted[self._futures.submit(run_batch, items, self._seconds, alone)] = indices

    def _collect(self, indices: list[int], outcomes: list[Outcome], seconds: float) -> None:
        self._pending.extendleft(i for i in indices[len(outcomes) :][::-1] if not self._failures[i])
        self._empty_batches = 0 if outcomes else self._empty_batches + 1
        if outcomes:
            fitting = int(BATCH_SECONDS * len(outcomes) / max(seconds, 1e-6))
            self._batch_size = max(1, min(fitting, _LARGEST_BATCH))
        for index, outcome in zip(indices, outcomes, strict=False):
            failures = self._failures.pop(index, 0)
            if isinstance(outcome, Raised):
                raise outcome.error.load()
            if not isinstance(outcome, Died):
                self._results[index] = outcome.value.load()
            elif failures < (_RETRIES_IF_KILLED if outcome.external else 1):
                self._failures[index] = failures + 1
            else:
                self._results[index] = WorkerFailure(outcome.reason)
