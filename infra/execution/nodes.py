"""The scheduler and the workers of a cluster of several machines. Both run until stopped."""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from thyroflow.infra import storage
from thyroflow.infra.addresses import scheduler_address
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.execution import certificates, gpus
from thyroflow.infra.home import Home
from thyroflow.infra.release import DASK, RELEASE
from thyroflow.infra.storage import mirror

_REJOIN_SECONDS = 2


def run_scheduler(home: Home, host: str, port: int, say: Callable[[str], None]) -> None:
    """Listen at `host` and `port`, after issuing certificates if the home has none."""
    from thyroflow.infra.execution import machine
    from thyroflow.infra.execution.connection import silence_logs

    if not any((home.tls / name).exists() for name in certificates.FILES):
        certificates.issue_certificates(home.tls)
        say(f"Issued certificates. Copy {home.tls} to each machine of the cluster.")
    tls = certificates.security(home.tls)
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise SettingsError(f"The scheduler cannot listen at {host}:{port}: {error}.") from None

    async def listen() -> None:
        async with machine.scheduler(host, port, tls) as scheduler:
            say(f"Listening. Join with `thyroflow worker {scheduler.address}`.")
            await scheduler.finished()

    silence_logs()
    asyncio.run(listen())


def run_worker(
    home: Home,
    address: str | None,
    data: Sequence[str | Path],
    processes: int | None,
    gpu: bool,
    say: Callable[[str], None],
) -> None:
    """Join the scheduler at `address`, or that of the settings, and join again if it restarts.

    `data` are folders or s3:// addresses without which this machine should not join.
    """
    from thyroflow.infra.execution import machine

    address = scheduler_address(address) if address else home.settings.scheduler
    if not address or not address.startswith("tls://"):
        raise SettingsError("Give the scheduler's address as tls://HOST:PORT, or set `scheduler`.")
    tls = certificates.security(home.tls)
    for location in data:
        if not storage.readable(str(location)):
            raise SettingsError(
                f"This machine cannot see the data: {location} is missing, empty or unreadable. "
                "Mount it under the same path as on the other machines."
            )
    devices = gpus.find() if gpu else []
    if gpu and not devices:
        raise SettingsError("No GPU was found. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if faults := [device.fault for device in devices if device.fault]:
        raise SettingsError(f"{faults[0]} To join without it, leave out --gpu.")
    cpus = machine.cpu_processes(processes or home.settings.workers, devices)

    async def work() -> None:
        async with machine.workers(
            address, tls, cpus, devices, home.settings.worker_memory
        ) as workers:
            say(f"Joined {address} with {cpus} CPU and {len(devices)} GPU processes.")
            ends = [asyncio.create_task(worker.finished()) for worker in workers]
            while not (await asyncio.wait(ends, timeout=86_400, return_when="FIRST_COMPLETED"))[0]:
                await asyncio.to_thread(mirror.evict, home.path)

    _require_same_release(address, home)
    os.environ["THYROFLOW_HOME"] = str(home.path)
    while True:
        with suppress(OSError):
            asyncio.run(work())
        say("Lost the scheduler. Waiting for it to come back.")
        while True:
            time.sleep(_REJOIN_SECONDS)
            with suppress(ServiceError):
                _require_same_release(address, home)
                break


def _require_same_release(address: str, home: Home) -> None:
    from thyroflow.infra.execution.connection import Connection

    with closing(Connection(address, home.tls, print)) as connection:
        # A scheduler that thyroflow did not start has no release. Commands check for themselves.
        theirs = connection.release or RELEASE
        dask = connection.dask
    if theirs != RELEASE:
        raise SettingsError(
            f"This machine has thyroflow {RELEASE}, and the cluster runs {theirs}. "
            "Install the cluster's release here."
        )
    if dask != DASK:
        raise SettingsError(
            f"This machine has Dask {DASK}, and the scheduler has {dask}. "
            f"Install dask=={dask} and distributed=={dask}."
        )
