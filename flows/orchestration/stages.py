"""Stages as Prefect tasks, without Prefect learning what is in them.

Arguments, results and error messages name patients and files, so all three stay in this process.
Prefect gets names, times, states and counts. It reads the user's profile on import, so nothing
imports it before the services have set its environment.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

from thyroflow.flows.failures import public_cause
from thyroflow.infra.services import is_transient

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = [1.0, 3.0]
_depth: ContextVar[int] = ContextVar("depth", default=0)
"""0 outside a flow, 1 in a flow, and 2 in one of its stages."""


class Private(Generic[R]):
    """A flow's argument that Prefect must not record, such as a path or a typed reason."""

    __slots__ = ("value",)

    def __init__(self, value: R) -> None:
        self.value = value


class RedactedError(Exception):
    """What Prefect is shown in place of `original`."""

    original: Exception

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


@contextmanager
def redacted(describe: Callable[[Exception], str] = public_cause) -> Iterator[None]:
    """The body of a flow or a stage."""
    token = _depth.set(_depth.get() + 1)
    try:
        yield
    except Exception as error:
        shown = RedactedError(describe(error))
        shown.original = error
        raise shown from None
    finally:
        _depth.reset(token)


@contextmanager
def unredacted() -> Iterator[None]:
    """The caller of a flow or a stage, who gets the real error."""
    try:
        yield
        return
    except RedactedError as error:
        original = error.original
    raise original


def stage(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run a function as a task that is retried when a service fails, so it must be idempotent.

    Outside a flow, and inside another stage, it is a plain call.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if _depth.get() != 1:
                return function(*args, **kwargs)
            from prefect import Task
            from prefect.cache_policies import NO_CACHE

            def body() -> Private[R]:
                with redacted():
                    return Private(function(*args, **kwargs))

            task = Task(
                body,
                name=name,
                description=function.__doc__,
                cache_policy=NO_CACHE,
                retries=len(_RETRY_SECONDS),
                retry_delay_seconds=_RETRY_SECONDS,
                retry_condition_fn=_service_failed,
            )
            with unredacted():
                return task().value

        return call

    return decorate


def log(message: str) -> None:
    """Write to the run's log in Prefect: counts and versions, never an ID or a path."""
    if _depth.get():
        from prefect.logging import get_run_logger

        get_run_logger().info(message)


def _service_failed(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, RedactedError) and is_transient(state.data.original)
