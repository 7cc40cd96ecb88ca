"""The functions that run on a Dask worker."""

import asyncio
import functools
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from distributed import Worker, get_worker, secede

from thyroflow.infra import private_api, storage
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution.gpus import Gpu
from thyroflow.infra.execution.messages import Call, Died, Outcome, Pickled, Returned
from thyroflow.infra.execution.pool import Pool
from thyroflow.infra.execution.process import Process, ProcessLimits
from thyroflow.infra.release import DASK, RELEASE

BATCH_SECONDS = 1.0
_DESCRIBE_SECONDS = 10
URGENT = "urgent"
"""Starts the key of an urgent task."""


@dataclass(frozen=True)
class Work:
    """What the tasks of one call have in common."""

    name: str
    urgent: bool
    release: str
    dask: str
    locations: tuple[str, ...]
    """Those that the worker must be able to read."""


class Description(NamedTuple):
    release: str
    """First, where every release has it."""
    gpus: int
    unreadable: list[str]
    dask: str
    gpu: Gpu


async def describe(locations: Sequence[str], dask_worker: Worker) -> Description:
    # While its GPU is still being tried, the worker times out, and is asked again.
    pool = await asyncio.wait_for(asyncio.to_thread(Pool.of, dask_worker), _DESCRIBE_SECONDS)
    gpus = 0 if pool.gpu.fault else private_api.worker_capacity(dask_worker).gpus
    unreadable = await asyncio.to_thread(_unreadable, locations)
    return Description(RELEASE, gpus, unreadable, DASK, pool.gpu)


def run_batch(
    items: Sequence[Pickled], seconds: float | None, alone: bool, work: Work
) -> tuple[list[Outcome], float]:
    """The outcomes of the first items, and the seconds that they took.

    Stops at the first failure, and when time is up, so that slow items get shared out.
    """
    pool, cancelled = _pool_and_watcher(work)
    limits = pool.limits(cancelled, seconds, alone)
    outcomes: list[Outcome] = []
    with pool.process(work.name, work.urgent, cancelled, fresh=alone) as process:
        if failure := _load(process, work, limits):
            # No item is to blame for a process that died before it saw one.
            return [] if isinstance(failure, Died) else [failure], 0
        started = time.monotonic()
        for item in items:
            outcomes.append(process.request(Call(item), limits))
            late = time.monotonic() - started > 2 * BATCH_SECONDS
            if late or not isinstance(outcomes[-1], Returned):
                break
    if cancelled() and isinstance(outcomes[-1], Died):
        outcomes.pop()  # This worker is closing, which is not the item's fault.
    return outcomes, time.monotonic() - started


_rendezvous: dict[str, str] = {}


def start_group(group: str, rendezvous: str) -> None:
    _rendezvous[group] = rendezvous


def run_rank(
    job: Pickled, group: str, rank: int, size: int, confined: bool, work: Work
) -> Outcome | None:
    """A group that is `confined` to one machine meets on loopback."""
    worker, (pool, cancelled) = get_worker(), _pool_and_watcher(work)
    limits = pool.limits(cancelled, None, alone=True)

    def relay(*metric: object) -> None:
        worker.log_event(work.name, ("metric", *metric))

    with pool.process(work.name, work.urgent, cancelled) as process:
        if size > 1:
            host = "127.0.0.1" if confined else worker.ip
            with socket.create_server((host, 0)) as free:
                address = f"{host}:{free.getsockname()[1]}"
            worker.log_event(work.name, ("ready", group, rank, worker.address, address))
            while group not in _rendezvous:
                if cancelled():
                    return None
                time.sleep(0.01)
        call = Call(job, (rank, size, _rendezvous.get(group, "")))
        outcome = _load(process, work, limits) or process.request(call, limits, relay)
        if not isinstance(outcome, Returned):
            process.kill()  # It may be left inside a process group.
            return outcome
    return Returned(Pickled(None)) if rank else outcome


def _load(process: Process, work: Work, limits: ProcessLimits) -> Outcome | None:
    """Give the process the function and its shared argument. Returns only what went wrong."""
    if process.loaded != work.name:
        process.loaded = None
        shared = private_api.replica(get_worker(), f"{work.name}_shared").getvalue()
        if not isinstance(outcome := process.request(shared, limits), Returned):
            return outcome
        process.loaded = work.name
    return None


def _unreadable(locations: Sequence[str]) -> list[str]:
    try:
        return [location for location in locations if not storage.readable(location)]
    except ServiceError:
        return list(locations)


@functools.lru_cache(maxsize=16)
def _require_fit(work: Work) -> None:
    """Dask may give a task to a new worker before the client has checked that worker."""
    if (work.release, work.dask) != (RELEASE, DASK) or _unreadable(work.locations):
        raise ServiceError("This worker has another release, or cannot read the data.")


def _pool_and_watcher(work: Work) -> tuple[Pool, Callable[[], bool]]:
    """The worker's pool, and a function to poll that says whether this task is cancelled.

    Dask's priorities do not preempt. So when urgent work finds every thread taken, polling also
    makes this task secede: it carries on, and no longer counts against the worker's threads.
    """
    _require_fit(work)
    worker = get_worker()
    pool, key = Pool.of(worker), worker.get_current_task()

    def cancelled() -> bool:
        state = private_api.task_state(worker, key)
        if state == "executing" and not work.urgent and private_api.starved(worker, URGENT):
            secede()
        return state == "cancelled" or pool.closed

    return pool, cancelled
