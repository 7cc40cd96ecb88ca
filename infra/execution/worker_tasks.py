"""What a command asks of a Dask worker."""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from distributed import Worker, get_worker

from thyroflow.infra import storage
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution.messages import Call, Ended, Metric, Outcome, Pickled, Returned
from thyroflow.infra.execution.pool import Pool
from thyroflow.infra.release import RELEASE

BATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Batch:
    token: str
    """Names the function and its shared argument."""
    items: Sequence[Pickled]
    seconds: float | None
    alone: bool


@dataclass(frozen=True)
class Seat:
    """One member's part in one try at a job."""

    token: str
    job: Pickled
    topic: str
    group: str
    rank: int
    size: int


def keep(work: Pickled) -> Pickled:
    """As a task's result, `work` passes from worker to worker and goes with its command."""
    return work


def unseen(locations: Sequence[str]) -> list[str]:
    def visible(location: str) -> bool:
        try:
            return storage.readable(location)
        except ServiceError:
            return False

    return [location for location in locations if not visible(location)]


async def describe(locations: Sequence[str], dask_worker: Worker) -> tuple[str, bool, list[str]]:
    """This worker's release, whether it has a GPU, and the locations that it cannot see."""
    has_gpu = bool(dask_worker.state.total_resources.get("GPU"))
    return RELEASE, has_gpu, await asyncio.to_thread(unseen, locations)


def run_batch(work: Pickled, batch: Batch) -> tuple[list[Outcome], float]:
    """The outcomes of the first items, and the seconds that they took.

    Stops at the first failure, and when time is up, so that slow items get shared out.
    """
    pool = Pool.of(get_worker())
    limits = pool.limits(_cancellation(), batch.seconds, batch.alone)
    outcomes: list[Outcome] = []
    with pool.process(batch.token, fresh=batch.alone) as process:
        if failure := process.load(batch.token, work, limits):
            # No item is to blame for a process that ended before it saw one.
            return [] if isinstance(failure, Ended) else [failure], 0
        started = time.monotonic()
        for item in batch.items:
            outcomes.append(process.ask(Call(item), limits))
            late = time.monotonic() - started > 2 * BATCH_SECONDS
            if late or not isinstance(outcomes[-1], Returned):
                break
    if limits.cancelled() and isinstance(outcomes[-1], Ended):
        outcomes.pop()  # This worker is closing, which is not the item's fault.
    return outcomes, time.monotonic() - started


_rendezvous: dict[str, str | None] = {}


def begin(group: str, rendezvous: str) -> None:
    """Let this worker's members of `group` start, now that all of the group have a thread."""
    if group in _rendezvous:
        _rendezvous[group] = rendezvous


def run_member(work: Pickled, seat: Seat) -> Outcome:
    worker, cancelled = get_worker(), _cancellation()
    pool = Pool.of(worker)
    limits = pool.limits(cancelled, None, alone=True)

    def relay(metric: Metric) -> None:
        worker.log_event(seat.topic, ("metric", metric.name, metric.value, metric.step))

    rendezvous: str | None = ""
    if seat.size > 1:
        _rendezvous.setdefault(seat.group, None)
        with socket.create_server((worker.ip, 0)) as free:
            offer = f"{worker.ip}:{free.getsockname()[1]}"
        worker.log_event(seat.topic, ("ready", seat.group, seat.rank, offer))
        while not (rendezvous := _rendezvous[seat.group]):
            if limits.cancelled():
                return Ended("was cancelled")
            time.sleep(0.01)
    with pool.process(seat.token) as process:
        outcome = process.load(seat.token, work, limits) or process.ask(
            Call(seat.job, (seat.rank, seat.size, rendezvous or "")), limits, relay
        )
        if not isinstance(outcome, Returned):
            process.kill()  # It may be left inside a process group.
    return (
        outcome if seat.rank == 0 or not isinstance(outcome, Returned) else Returned(Pickled(None))
    )


def _cancellation() -> Callable[[], bool]:
    """Tells whether the command has given up on the task of this thread, or has died."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state == "cancelled"
