"""Dask's scheduler and workers as thyroflow runs them: TLS only, no web pages, nothing on disk."""

import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import dask.config
from dask.system import CPU_COUNT
from distributed import Scheduler, Security, Worker
from distributed.comm.addressing import get_address_host
from distributed.system import MEMORY_LIMIT
from distributed.utils import get_ip

from thyroflow.infra.execution.connection import RELEASE_KEY
from thyroflow.infra.execution.gpus import Gpu
from thyroflow.infra.execution.pool import Pool
from thyroflow.infra.release import RELEASE

_BYTES_PER_PROCESS = 10**9
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # It would drop a worker's copy of the shared argument between two batches.
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "100ms",
    # No work runs in a worker's own process, so one that is silent this long is gone.
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.comm.timeouts.connect": "10s",
}


def cpu_processes(wanted: int | None, gpus: Sequence[Gpu]) -> int:
    """By default one process for each core, as far as memory goes, less those with a GPU."""
    total = wanted or max(1, min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_PROCESS))
    return max(0, total - sum(not gpu.fault for gpu in gpus))


@asynccontextmanager
async def scheduler(
    host: str, port: int, tls: Security, *, one_worker: bool = False
) -> AsyncIterator[Scheduler]:
    with dask.config.set(_CONFIG | {"distributed.scheduler.work-stealing": not one_worker}):
        async with Scheduler(
            host=host,
            port=port,
            protocol="tls",
            security=tls,
            dashboard=False,
            dashboard_address="127.0.0.1:0",
        ) as running:
            running.set_metadata([RELEASE_KEY], RELEASE)
            yield running


@asynccontextmanager
async def workers(
    address: str, tls: Security, cpus: int, gpus: Sequence[Gpu], memory: int | None
) -> AsyncIterator[list[Worker]]:
    """One Dask worker for each GPU and one for the other processes, which share its data."""
    none = Gpu("", fault=next((gpu.fault for gpu in gpus if gpu.fault), ""))
    shares = [(gpu, 1) for gpu in gpus if not gpu.fault] + [(none, cpus)] * bool(cpus)
    # Listen only on the network that leads to the scheduler, not on all of them.
    host = get_ip(get_address_host(address))
    async with AsyncExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        started = []
        for number, (gpu, threads) in enumerate(shares):
            worker = Worker(
                address,
                name=f"{socket.gethostname()}-{os.getpid()}-{number}",
                host=host,
                security=tls,
                nthreads=threads,
                resources={"GPU": 1} if gpu.device else None,
                memory_limit=0,
                dashboard_address="127.0.0.1:0",
                death_timeout=20,
            )
            await stack.enter_async_context(worker)
            Pool(worker, memory, gpu)
            started.append(worker)
        yield started
