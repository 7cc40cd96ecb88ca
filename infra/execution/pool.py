"""The processes of one Dask worker: started on demand, reused, and ended when idle."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager

import psutil
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from thyroflow.infra import private_api
from thyroflow.infra.execution.gpus import Gpu, tried
from thyroflow.infra.execution.process import Process, ProcessLimits
from thyroflow.infra.execution.reaper import ProcessReaper

_DEFAULT_SHARE = 0.8
IDLE_SECONDS = 300
_attaching = threading.Lock()


class Pool:
    """A Dask extension, so that it closes with its worker."""

    def __init__(self, worker: Worker, memory: int | None, gpu: Gpu) -> None:
        """The processes see only `gpu`, and none if its device is "" or it has a fault."""
        self.gpu = gpu
        self._memory = memory or int(_DEFAULT_SHARE * MEMORY_LIMIT)
        threads = private_api.worker_capacity(worker).threads
        # Tasks that have seceded still count here, so only urgent work gets an extra process.
        self._slots = threading.Semaphore(threads)
        self._fair_memory = self._memory // threads
        paths = [os.environ.get("THYROFLOW_IMPORT_PATH", ""), *sys.path]
        self._variables = {"THYROFLOW_IMPORT_PATH": os.pathsep.join(paths)}
        if gpu.fault or gpu.device is not None:
            self._variables["CUDA_VISIBLE_DEVICES"] = "" if gpu.fault else str(gpu.device)
        # Gloo would otherwise listen at whatever address the machine's name resolves to.
        for interface, addresses in psutil.net_if_addrs().items():
            if any(a.family == socket.AF_INET and a.address == worker.ip for a in addresses):
                self._variables["GLOO_SOCKET_IFNAME"] = interface
        self._reaper = ProcessReaper()
        self._idle: list[Process] = []
        self._lock = threading.Lock()
        self._used = time.monotonic()
        self._leaving: threading.Timer | None = None
        self.closed = False
        private_api.extensions(worker)["thyroflow"] = self

    @staticmethod
    def of(worker: Worker) -> "Pool":
        """The worker's pool. One that thyroflow did not start gets it on first use."""
        with _attaching:
            pool: Pool | None = private_api.extensions(worker).get("thyroflow")
            if pool:
                return pool
            capacity = private_api.worker_capacity(worker)
            return Pool(worker, capacity.memory, tried(None) if capacity.gpus else Gpu(None))

    def limits(
        self, cancelled: Callable[[], bool], seconds: float | None, alone: bool
    ) -> ProcessLimits:
        fair = self._memory if alone else self._fair_memory
        return ProcessLimits(cancelled, self._memory, fair, seconds)

    @contextmanager
    def process(
        self, name: str, urgent: bool, cancelled: Callable[[], bool], fresh: bool = False
    ) -> Iterator[Process]:
        """An idle process, if possible one that has loaded the work `name`.

        `fresh` ends the idle ones instead, with whatever memory earlier items left in them.
        """
        while not (urgent or self._slots.acquire(timeout=0.05)):
            if cancelled():
                raise CancelledError
        with ExitStack() as slot:
            if not urgent:
                slot.callback(self._slots.release)
            with self._lock:
                if fresh:
                    self._end_idle()
                alive = (process for process in self._idle if process.alive)
                self._idle = sorted(alive, key=lambda process: process.loaded == name)
                if not self._reaper.alive:
                    self._reaper = ProcessReaper()
                process = self._idle.pop() if self._idle else Process(self._reaper, self._variables)
            try:
                yield process
            except BaseException:
                process.kill()
                raise
            with self._lock:
                self._idle.append(process)
                self._used = time.monotonic()
                if self._leaving is None:
                    self._leave_after(IDLE_SECONDS)

    def _leave_after(self, seconds: float) -> None:
        self._leaving = threading.Timer(seconds, self._leave)
        self._leaving.daemon = True
        self._leaving.start()

    def _leave(self) -> None:
        """Each holds a model and its libraries, which is up to a gigabyte."""
        with self._lock:
            if (left := self._used + IDLE_SECONDS - time.monotonic()) > 0:
                self._leave_after(left)
                return
            self._leaving = None
            self._end_idle()

    def _end_idle(self) -> None:
        while self._idle:
            self._idle.pop().kill()

    def close(self) -> None:
        self.closed = True
        if leaving := self._leaving:
            leaving.cancel()
        self._reaper.close()
