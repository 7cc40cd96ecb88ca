"""The Dask tasks of one call. Dask places them, and runs again those whose worker is lost."""

import asyncio
import concurrent.futures
import io
import pickle
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, cast

from distributed import Future
from tornado.platform.asyncio import BaseAsyncIOLoop

from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution.connection import Connection, unreachable
from thyroflow.infra.execution.messages import Pickled
from thyroflow.infra.execution.worker_tasks import URGENT, Work
from thyroflow.infra.release import DASK, RELEASE

NO_WORKER_SECONDS = 25.0
_SCALE_UP_SECONDS = 900

Task = concurrent.futures.Future[Any]


class Futures:
    def __init__(
        self,
        connection: Connection,
        function: object,
        shared: object,
        gpu: bool,
        urgent: bool = False,
    ) -> None:
        self.connection, self._gpu, self._urgent = connection, gpu, urgent
        # Dask estimates a task's duration from others of its name, so each call has its own.
        self.name = f"{URGENT if urgent else 'work'}_{uuid.uuid4().hex}"
        self._had_workers = time.monotonic()
        self._tasks: dict[Task, tuple[Future[Any], set[str]]] = {}
        """With each task's Dask future, and the workers that it is restricted to, if any."""
        # A task, not scattered data: an adaptive cluster starts a worker for it, and Dask can
        # recompute it. It is no dependency, which would draw all tasks to the worker that has it.
        content = io.BytesIO(Pickled((function, shared)).content)
        self._shared = self._submit(f"{self.name}_shared", lambda content: content, content)

    def processes(self) -> int:
        """How many tasks can run at once. Waits for a worker, and for the shared argument."""
        connection = self.connection
        while True:
            connection.refresh()
            if connection.threads:
                self._had_workers = time.monotonic()
            may_scale_up = not (connection.release or connection.refusals)
            timeout = _SCALE_UP_SECONDS if may_scale_up else NO_WORKER_SECONDS
            if time.monotonic() - self._had_workers > timeout:
                reasons = "".join(f"{refusal} " for refusal in connection.refusals.values())
                raise ServiceError(
                    f"The scheduler at {connection.address} has no worker for us. {reasons}"
                    "Start one with `thyroflow worker`, and run the command again."
                )
            if connection.threads and self._shared.done():
                if self._gpu:
                    connection.say_devices()
                return sum(self.by_worker().values())
            time.sleep(0.005)

    def by_worker(self) -> dict[str, int]:
        """The processes that `processes` counted."""
        return self._gpus() or self.connection.threads

    def submit(
        self, function: Callable[..., Any], *arguments: object, on: Collection[str] = ()
    ) -> Task:
        """Submit `function(*arguments, work)`, to the workers `on` or to any."""
        connection, gpus = self.connection, self._gpus()
        work = Work(self.name, self._urgent, RELEASE, DASK, connection.locations)
        # A worker whose GPU has a fault still has Dask's resource.
        allowed = list(on or gpus or (connection.threads if connection.refusals else ()))
        future = self._submit(
            # In a task group of its own, a task is not held in the scheduler's queue. It goes to
            # a worker, which can then make room for it if it is urgent.
            (f"{self.name}-{uuid.uuid4().int}", 0),
            # Unpickled inside the task, where a worker without this release fails cleanly.
            # Dask logs a failed task's arguments, and would quote plain bytes.
            lambda call: pickle.loads(call.getvalue())(),
            io.BytesIO(pickle.dumps(partial(function, *arguments, work))),
            workers=allowed or None,
            # Urgent work shares a GPU with the training that holds it.
            resources={"GPU": 0 if self._urgent else 1} if gpus else None,
        )

        async def result() -> Any:
            with suppress(Exception):
                return await future

        async def fetch() -> Any:
            # Dask fetches results together, and cancelling one fetch would break all later ones.
            return await asyncio.shield(result())

        loop = cast(BaseAsyncIOLoop, connection.client.loop).asyncio_loop
        task = asyncio.run_coroutine_threadsafe(fetch(), loop)
        self._tasks[task] = future, set(allowed)
        return task

    def completed(self, seconds: float) -> dict[Task, Any]:
        """Wait up to `seconds` for results. None is for a task that no worker ran, or now can."""
        concurrent.futures.wait(self._tasks, seconds, concurrent.futures.FIRST_COMPLETED)
        results = {
            task: task.result() if task.done() else None
            for task, (_, allowed) in self._tasks.items()
            if task.done() or (allowed and allowed.isdisjoint(self.connection.threads))
        }
        for task in results:
            self.cancel(task)
        if None in results.values():
            self.connection.refresh(recheck=True)
        return results

    def cancel(self, task: Task) -> None:
        """Release a task. If it is running, its worker kills the process."""
        if task in self._tasks:
            task.cancel()
            self._tasks.pop(task)[0].release()

    def close(self) -> None:
        for task in list(self._tasks):
            self.cancel(task)
        self._shared.release()

    def _gpus(self) -> dict[str, int]:
        return {worker: n for worker, n in self.connection.gpus.items() if n and self._gpu}

    def _submit(self, key: object, *call: Any, **options: Any) -> "Future[Any]":
        client = self.connection.client
        options.update(key=key, priority=int(self._urgent), fifo_timeout="0ms")
        try:
            return client.submit(*call, **options)
        except Exception:
            if client.status == "running":
                raise
            raise unreachable(self.connection.address) from None
