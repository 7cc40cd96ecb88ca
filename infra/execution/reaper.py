"""Child processes that cannot outlive their parent, even one that gets SIGKILL.

The parent starts this file as a small process of its own, and puts its children in that
process's group. When the parent is gone, the reaper kills the group.
"""

import os
import select
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_POLL_SECONDS = 0.5
_MARK = "THYROFLOW_STARTED_UNDER"
"""A variable that every descendant inherits, and by which it is found once its parent is gone."""


class ProcessReaper:
    def __init__(self, holding: Sequence[int] = (), *, every_descendant: bool = False) -> None:
        """The locks in `holding` stay taken until all that was spawned is dead.

        `every_descendant` also covers processes that libraries start, such as Prefect's flow runs.
        """
        self._holding = tuple(holding)
        self._mark = uuid.uuid4().hex if every_descendant else ""
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(os.getpid()), self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=self._holding,
            process_group=0,
        )
        if self._mark:
            os.environ[_MARK] = self._mark

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def spawn(
        self, module: str, *arguments: str, pass_fds: Sequence[int] = (), **options: Any
    ) -> "subprocess.Popen[bytes]":
        """Run a Python module. Ctrl-C does not reach it, so the parent can wind down first."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=(*self._holding, *pass_fds),
            process_group=self._process.pid,
            **options,
        )

    def close(self) -> None:
        """Kill all that was spawned."""
        if self._mark:
            os.environ.pop(_MARK, None)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()


def kill_tree(process: "subprocess.Popen[bytes]") -> None:
    """Kill a child and its descendants, and wait until they are dead."""
    import psutil

    descendants = []
    if process.poll() is None:
        with suppress(psutil.Error):
            descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()
    deadline = time.monotonic() + 5
    for descendant in descendants:
        with suppress(psutil.Error):
            while descendant.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)


def _reap(parent: int, mark: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        # The pipe closes with the parent, unless a fork of the parent still holds it.
        while not select.select([0], [], [], _POLL_SECONDS)[0] and os.getppid() == parent:
            continue
        if mark:
            import psutil

            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.environ().get(_MARK) == mark:
                        process.kill()
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2])
