"""The processes of one Dask worker: at most one for each of its threads, started on demand."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from thyroflow.infra.execution.process import Limits, Process
from thyroflow.infra.execution.reaper import ProcessReaper

_DEFAULT_SHARE = 0.8
_attaching = threading.Lock()


class Pool:
    """A Dask extension, so that it closes with its worker."""

    def __init__(self, worker: Worker, memory: int | None = None, gpu: str | None = None) -> None:
        """`gpu` is the device that the processes see: "" for none, None for the worker's own."""
        self._memory = memory or int(_DEFAULT_SHARE * MEMORY_LIMIT)
        self._fair_memory = self._memory // worker.state.nthreads
        self._variables = {"THYROFLOW_IMPORT_PATH": os.pathsep.join(_import_path())}
        if gpu is not None:
            self._variables["CUDA_VISIBLE_DEVICES"] = gpu
        # Gloo would otherwise listen at whatever address the machine's name resolves to.
        for interface, addresses in psutil.net_if_addrs().items():
            if any(a.family == socket.AF_INET and a.address == worker.ip for a in addresses):
                self._variables["GLOO_SOCKET_IFNAME"] = interface
        self._reaper = ProcessReaper()
        self._idle: list[Process] = []
        self._lock = threading.Lock()
        self._closed = False
        worker.extensions["thyroflow"] = self

    @staticmethod
    def of(worker: Worker) -> "Pool":
        """The worker's pool. One that thyroflow did not start gets it on first use."""
        with _attaching:
            pool: Pool | None = worker.extensions.get("thyroflow")
            return pool or Pool(worker, worker.memory_manager.memory_limit)

    def limits(self, cancelled: Callable[[], bool], seconds: float | None, alone: bool) -> Limits:
        fair = self._memory if alone else self._fair_memory
        return Limits(lambda: self._closed or cancelled(), self._memory, fair, seconds)

    @contextmanager
    def process(self, token: str, fresh: bool = False) -> Iterator[Process]:
        """An idle process, if possible one that has loaded `token`.

        `fresh` ends the idle ones instead, with whatever memory earlier items left in them.
        """
        with self._lock:
            while fresh and self._idle:
                self._idle.pop().kill()
            self._idle = sorted((p for p in self._idle if p.alive), key=lambda p: p.loaded == token)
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

    def close(self) -> None:
        self._closed = True
        self._reaper.close()


def _import_path() -> list[str]:
    return [os.environ.get("THYROFLOW_IMPORT_PATH", ""), *sys.path]
