"""What `extract` gets through on 64 simulated workers: `python -m benchmarks.many_workers [NAME]`.

The command, Prefect, the scheduler, eight Dask workers and TLS between them are real. Only the
workers' processes are simulated: after a few real cases, each sleeps for as long as those took, and
returns their result. Nothing is read for the others, so storage is taken to keep up.
"""

import asyncio
import multiprocessing
import pickle
import socket
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from benchmarks.measure import DATA, spent
from benchmarks.scale import CT, ULTRASOUND, Workload
from thyroflow.flows import api
from thyroflow.flows.steps import extraction
from thyroflow.infra import private_api
from thyroflow.infra.execution import certificates, machine
from thyroflow.infra.execution.connection import silence_logs
from thyroflow.infra.execution.messages import Call, Outcome, Pickled, Returned
from thyroflow.infra.home import Home
from thyroflow.infra.services import running

MACHINES, PROCESSES = 8, 8
_REAL = 12
LUNG1 = DATA / "radiomics-reference/pyradiomics/lung1"

_measured = defaultdict[object, list[tuple[float, Outcome]]](list)
_measuring = threading.Lock()


class SleepingProcess:
    loaded: str | None = None

    def request(self, message: bytes | Call, limits: object) -> Outcome:
        if isinstance(message, bytes):
            self._function, self._shared = pickle.loads(message)
            return Returned(Pickled(None))
        with _measuring:
            real = _measured[self._function, type(getattr(self._shared, "extractor", None))]
            if len(real) < _REAL:
                start = time.thread_time()
                result = Returned(Pickled(self._function(self._shared, message.item.load())))
                real.append((time.thread_time() - start, result))
                return result
        time.sleep(statistics.median(seconds for seconds, _ in real))
        return real[-1][1]


@contextmanager
def _sleeping(*_: object, **__: object) -> Iterator[SleepingProcess]:
    yield SleepingProcess()


def _schedule(tls: Path, addresses: multiprocessing.Queue) -> None:
    async def listen() -> None:
        async with machine.scheduler("127.0.0.1", 0, certificates.security(tls)) as scheduler:
            addresses.put(scheduler.address)
            await scheduler.finished()

    silence_logs()
    asyncio.run(listen())


def _work(tls: Path, address: str, ready: multiprocessing.Queue) -> None:
    async def join() -> None:
        async with AsyncExitStack() as stack:
            for number in range(MACHINES):
                socket.gethostname = partial(str, number)  # A worker is named after it.
                joined = machine.workers(address, certificates.security(tls), PROCESSES, [], None)
                (worker,) = await stack.enter_async_context(joined)
                private_api.extensions(worker)["thyroflow"].process = _sleeping
            ready.put(True)
            await worker.finished()

    silence_logs()
    asyncio.run(join())


@contextmanager
def cluster() -> Iterator[tuple[Path, psutil.Process]]:
    """Yields a home, and the scheduler's process."""
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as name:
        home, said = Path(name), spawn.Queue()
        certificates.issue_certificates(tls := Home.open(home).tls)
        started = [spawn.Process(target=_schedule, args=(tls, said))]
        try:
            started[0].start()
            (home / "settings.toml").write_text(f'scheduler = "{(address := said.get())}"')
            started.append(spawn.Process(target=_work, args=(tls, address, said)))
            started[1].start()
            with running(Home.open(home), {"prefect"}, print):
                said.get()
                yield home, psutil.Process(started[0].pid)
        finally:
            for process in started:
                process.kill()


def measure(workload: Workload, cases: pd.DataFrame, count: int) -> str:
    with cluster() as (home, scheduler):
        extract = partial(api.extract, workload.study(home), home=home)
        many = cases.iloc[np.arange(count) % len(cases)].reset_index(drop=True)
        many = many.assign(case_id=many.index, patient_id=many.index)
        extract(many.head(200))
        before = sum(scheduler.cpu_times()[:2])
        cost = spent(partial(extract, many))
        scheduling = sum(scheduler.cpu_times()[:2]) - before
    serial = " | ".join(f"{1000 * each / count:.2f} ms" for each in (cost.own, scheduling))
    return f"| {workload.what} | {count:,} | {serial} | {count / cost.wall:,.0f} |"


def main() -> None:
    keys, real_key = iter(range(10**9)), extraction.signed_key
    # The cases repeat a few files, and must not share their features.
    extraction.signed_key = lambda *arguments: f"{real_key(*arguments)[:20]}{next(keys):012}"
    whole = pd.DataFrame({"image": [f"{LUNG1}_image.nrrd"], "mask": [f"{LUNG1}_label.nrrd"]})
    workloads = {
        "ct": lambda: measure(CT, CT.cases(), 5000),
        "ultrasound": lambda: measure(ULTRASOUND, ULTRASOUND.cases(), 5000),
        "volumes": lambda: measure(Workload("A whole CT", CT.table, CT.settings), whole, 2000),
    }
    print("| case | cases | CPU in the command | in the scheduler | cases a second |")
    print("| --- " * 5 + "|")
    for name, row in workloads.items():
        if name in sys.argv or len(sys.argv) == 1:
            print(row(), flush=True)


if __name__ == "__main__":
    main()
