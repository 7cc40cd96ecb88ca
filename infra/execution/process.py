"""Supervising one worker process.

Work never runs in Dask's own process. So Dask stays responsive when native code holds the GIL,
and a crash, a hang or a leak is pinned on exactly one item.
"""

import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

from thyroflow.infra.execution.child import OUT_OF_GPU_MEMORY, OUT_OF_MEMORY
from thyroflow.infra.execution.messages import Call, Died, LogMetric, Outcome
from thyroflow.infra.execution.reaper import ProcessReaper, kill_tree
from thyroflow.infra.settings import verbose

_POLL_SECONDS = 0.05
_LOW_MEMORY_SHARE = 0.04
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


@dataclass(frozen=True)
class ProcessLimits:
    cancelled: Callable[[], bool]
    memory: int
    """Resident bytes."""
    fair_memory: int
    """The lower limit that holds while the machine is about to run out."""
    seconds: float | None = None


class Process:
    def __init__(self, reaper: ProcessReaper, variables: Mapping[str, str]) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        # Native readers print the paths of the files that they cannot read.
        output = 2 if verbose() else subprocess.DEVNULL
        with theirs:
            self._process = reaper.spawn(
                "thyroflow.infra.execution.child",
                str(theirs.fileno()),
                pass_fds=[theirs.fileno()],
                env={**os.environ, **dict.fromkeys(_THREAD_COUNTS, "1"), **variables},
                stdout=output,
                stderr=output,
            )
        self._usage = psutil.Process(self._process.pid)
        self.loaded: str | None = None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def request(
        self,
        message: bytes | Call,
        limits: ProcessLimits,
        log_metric: LogMetric | None = None,
    ) -> Outcome:
        started = polled = time.monotonic()
        try:
            self._pipe.send(message)
            while True:
                if self._pipe.poll(_POLL_SECONDS):
                    answer = self._pipe.recv()
                    if isinstance(answer, Outcome):
                        return answer
                    if log_metric:
                        log_metric(*answer)
                elif not self.alive:
                    return self._exit_reason()
                if (now := time.monotonic()) - polled >= _POLL_SECONDS:
                    polled = now
                    timed = now - started if isinstance(message, Call) else 0
                    if reason := self._exceeded(limits, timed):
                        self.kill()
                        return Died(reason)
        except (EOFError, OSError):
            return self._exit_reason()

    def kill(self) -> None:
        kill_tree(self._process)

    def _exceeded(self, limits: ProcessLimits, seconds: float) -> str | None:
        if limits.cancelled():
            return "was cancelled"
        if limits.seconds is not None and seconds > limits.seconds:
            return f"took longer than the limit of {limits.seconds:g} s"
        with suppress(psutil.Error):
            usage = self._usage.memory_info()
            # Pages of mapped files, which Linux counts as shared, are given back when needed.
            held = usage.rss - getattr(usage, "shared", 0)
            if held > limits.memory:
                return f"needed more memory than the limit of {limits.memory / 1e9:.3g} GB"
            if held > limits.fair_memory:
                machine = psutil.virtual_memory()
                if machine.available < _LOW_MEMORY_SHARE * machine.total:
                    return "ran out of memory"
        return None

    def _exit_reason(self) -> Died:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self.kill()
        code = self._process.returncode
        if code == OUT_OF_MEMORY:
            return Died("ran out of memory")
        if code == OUT_OF_GPU_MEMORY:
            return Died("ran out of GPU memory")
        if -code in (signal.SIGKILL, signal.SIGTERM):
            return Died("was killed on every try, most likely for lack of memory", external=True)
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return Died(f"crashed its process ({cause})")
