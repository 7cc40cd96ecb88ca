"""The Dask tasks of one call, each pinned to a worker, which all need one shared argument."""

import asyncio
import concurrent.futures
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from distributed import Future
from tornado.platform.asyncio import BaseAsyncIOLoop

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import worker_tasks
from thyroflow.infra.execution.messages import Pickled

if TYPE_CHECKING:
    from thyroflow.infra.execution.crew import Crew


@dataclass(frozen=True, eq=False)
class Task:
    worker: str
    future: "Future[Any]"
    answer: "concurrent.futures.Future[Any]"

    @property
    def result(self) -> Any | None:
        """What an ended task returned, or None if it was lost with its worker."""
        return None if self.answer.cancelled() else self.answer.result()


class Shift:
    def __init__(self, crew: "Crew", work: Pickled) -> None:
        self.crew = crew
        self.token = uuid.uuid4().hex
        self._work = work
        self._kept: Future[Any] | None = None
        self._keepers: Collection[str] = ()
        self._tasks: set[Task] = set()

    def slots(self, gpu: bool) -> dict[str, int]:
        """The crew's slots, with the shared argument within their reach."""
        slots = self.crew.slots(gpu)
        reachable = any(map(self.crew.present, self._keepers))
        if not (self._kept and reachable and self._kept.status in ("pending", "finished")):
            for task in self._tasks:
                task.answer.cancel()
            self._keepers = list(slots)
            self._kept = self._submit(worker_tasks.keep, self._work, workers=self._keepers)
        return slots

    def start(self, worker: str, duty: Callable[[Pickled, Any], Any], order: object) -> Task:
        future = self._submit(duty, self._kept, order, workers=[worker])

        async def result() -> Any:
            with suppress(Exception):
                return await future

        async def fetch() -> Any:
            # Dask fetches results together, and cancelling one fetch would break all later ones.
            return await asyncio.shield(result())

        loop = cast(BaseAsyncIOLoop, self.crew.client.loop).asyncio_loop
        task = Task(worker, future, asyncio.run_coroutine_threadsafe(fetch(), loop))
        self._tasks.add(task)
        return task

    def ended(self, seconds: float) -> list[Task]:
        """Wait up to `seconds`, and hand over the tasks that have answered or lost their worker."""
        answers = [task.answer for task in self._tasks]
        concurrent.futures.wait(answers, seconds, concurrent.futures.FIRST_COMPLETED)
        ended = [t for t in self._tasks if t.answer.done() or not self.crew.present(t.worker)]
        for task in ended:
            self.cancel(task)
        return ended

    def cancel(self, task: Task) -> None:
        """Let go of a task. If it is running, its worker kills the process."""
        self._tasks.discard(task)
        task.answer.cancel()
        task.future.release()

    def close(self) -> None:
        for task in list(self._tasks):
            self.cancel(task)
        if self._kept:
            self._kept.release()

    def _submit(
        self, duty: Callable[..., Any], *arguments: object, workers: Collection[str]
    ) -> "Future[Any]":
        client = self.crew.client
        key = f"{duty.__name__}-{uuid.uuid4().hex}"
        try:
            future: Future[Any] = client.submit(duty, *arguments, key=key, workers=workers)
        except Exception:
            if client.status == "running":
                raise
            raise ServiceError("The Dask scheduler has stopped. Run the command again.") from None
        return future
