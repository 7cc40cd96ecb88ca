"""Commands that reach Prefect, MLflow or Dask run in processes of their own.

Those clients take their settings from the whole process, so two commands cannot share one.
"""

import multiprocessing
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from thyroflow.flows.context import StudyContext
from thyroflow.flows.failures import log_error
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.registry.actor import Actor

P = ParamSpec("P")
R = TypeVar("R")


class CommandProcesses:
    """Each starts when all the others are busy, and stays."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._pool = self._new_pool()

    def call(
        self,
        command: Callable[Concatenate[StudyContext, P], R],
        context: StudyContext,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R:
        pool = self._pool
        work = partial(_run, command, context.home.path, context.name, context.actor, args, kwargs)
        try:
            result: R = pool.submit(work).result()
        except BrokenProcessPool:
            with self._lock:
                if self._pool is pool:
                    self._pool = self._new_pool()
            raise ServiceError("The process that was doing this has died. Try again.") from None
        return result

    def _new_pool(self) -> ProcessPoolExecutor:
        spawn = multiprocessing.get_context("spawn")
        # A library's warning may quote a path, and would go to the console's log.
        return ProcessPoolExecutor(self._most, spawn, warnings.simplefilter, ("ignore",))


def _run(
    command: Callable[..., R], home: Path, study: str, actor: Actor, args: Any, kwargs: Any
) -> R:
    try:
        return command(StudyContext(Home.open(home), study, actor), *args, **kwargs)
    except Exception as error:
        # Here, because the traceback does not travel.
        log_error(home, error)
        raise
