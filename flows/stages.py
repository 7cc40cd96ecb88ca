"""Running work as Prefect flows and tasks, without Prefect learning what is in it.

Arguments, results and error messages name patients and files, so all three stay in this
process. Prefect gets names, times and states.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from thyroflow.flows.failures import public_cause

P = ParamSpec("P")
R = TypeVar("R")


class StoppedError(Exception):
    """What Prefect is shown in place of the real error."""


def stage(name: str, work: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    from prefect import Task
    from prefect.cache_policies import NO_CACHE

    return _shielded(
        lambda body: Task(body, name=name, cache_policy=NO_CACHE)(), lambda: work(*args, **kwargs)
    )


def in_flow(name: str, subject: str, work: Callable[[], R]) -> R:
    """A scheduled run is a flow run already."""
    from prefect import Flow
    from prefect.context import FlowRunContext

    if FlowRunContext.get():
        return work()
    return _shielded(lambda body: Flow(body, name=name, flow_run_name=f"{name} {subject}")(), work)


def hiding_errors(work: Callable[[], object]) -> None:
    try:
        work()
        return
    except Exception as error:
        cause = public_cause(error)
    # Raised out here, it does not carry the real error as its context.
    raise StoppedError(cause)


def _shielded(run: Callable[[Callable[[], None]], Any], work: Callable[[], R]) -> R:
    results: list[R] = []
    errors: list[Exception] = []

    def keep() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)
            raise

    def body() -> None:
        hiding_errors(keep)

    try:
        run(body)
    except Exception:
        if not errors:
            raise
    if errors:
        raise errors[0]
    return results[0]
