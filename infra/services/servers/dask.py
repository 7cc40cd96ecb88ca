"""The local cluster: a scheduler and this machine's workers, on loopback, in the working folder."""

import asyncio
from pathlib import Path

from thyroflow.infra.execution import gpus, machine
from thyroflow.infra.execution.certificates import security
from thyroflow.infra.settings import Settings
from thyroflow.infra.storage import atomic_write


async def main() -> None:
    tls, settings, devices = security(Path("tls")), Settings(), gpus.find()
    cpus = machine.cpu_processes(settings.workers, devices)
    async with (
        machine.scheduler("127.0.0.1", 0, tls, one_worker=not devices) as scheduler,
        machine.workers(scheduler.address, tls, cpus, devices, settings.worker_memory),
    ):
        with atomic_write(Path("scheduler").absolute()) as draft:
            draft.write_text(scheduler.address)
        await scheduler.finished()


if __name__ == "__main__":
    asyncio.run(main())
