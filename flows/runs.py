"""Starting a flow run, from a command or from a Prefect deployment."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from thyroflow.flows.context import (
    Location,
    RunContext,
    StudyContext,
    StudySource,
)
from thyroflow.flows.failures import log_error, public_cause
from thyroflow.flows.orchestration.stages import redacted, unredacted
from thyroflow.flows.steps.alerting import send_alert
from thyroflow.flows.steps.intake.folders import require_folders
from thyroflow.flows.steps.intake.outbox import require_not_held
from thyroflow.flows.steps.monitoring import ACTIVITY, record_failures
from thyroflow.flows.terminal import say
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.services import Need, Services, running, served
from thyroflow.registry.actor import PREFECT
from thyroflow.registry.alerts import AlertKind
from thyroflow.registry.runs import RunKind

_command_run: ContextVar[RunContext | None] = ContextVar("command_run", default=None)


def unattended(source: StudySource, home: Location | None, kind: RunKind) -> StudyContext:
    """The registered study of a command that cron may run, so a dead ledger raises an alert."""
    context = StudyContext.open(source, home)
    try:
        return context.register()
    except ServiceError as error:
        send_alert(context, AlertKind.FAILED_RUN, f"{ACTIVITY[kind]} failed. {error}")
        raise


@contextmanager
def with_prefect(home: Home, *others: Need) -> Iterator[Services]:
    """`others` start beside Prefect's server, which saves waiting for them later."""
    with running(home, {"prefect", *others}, say) as services, services.prefect():
        from thyroflow.flows.orchestration.stale_runs import close_killed_runs

        if not (home.settings.prefect_url or served(home)):
            close_killed_runs()
        yield services


@contextmanager
def start_run(context: StudyContext, *needs: Need) -> Iterator[RunContext]:
    """For a command: import the flow inside this block, and call it."""
    with with_prefect(context.home, *needs) as services, ExitStack() as cleanup, unredacted():
        run = RunContext(context, services, cleanup)
        cleanup.callback(_command_run.reset, _command_run.set(run))
        yield run


@contextmanager
def open_run(study: str, kind: RunKind | None = None) -> Iterator[RunContext]:
    """For a flow's body. Without a command, a failed run of this `kind` is recorded here."""
    from prefect.artifacts import create_link_artifact

    with ExitStack() as stack:
        if run := _command_run.get():
            stack.enter_context(redacted())
        else:
            home = Home.open()
            stack.enter_context(redacted(partial(_logged_cause, home.path)))
            context = StudyContext(home, study, PREFECT)
            if not kind:
                context.require_active()
            elif not context.retired:
                stack.enter_context(record_failures(context, kind))
            run = RunContext(context, stack.enter_context(with_prefect(home)), stack)
        if page := run.page:
            create_link_artifact(page, link_text=f"The page of {study}")
        yield run


def reason_to_skip(run: RunContext, kind: RunKind) -> str | None:
    """Why a scheduled run has nothing to do. One that must not go on raises."""
    if run.retired:
        return "The study is retired."
    if _overlaps(run, kind):
        return "An earlier run is still going."
    if kind is RunKind.INBOX:
        require_folders(run)
    require_not_held(run)
    return None


def _overlaps(run: RunContext, kind: RunKind) -> bool:
    """Whether a deployment's earlier run is still going, and so covers for this one.

    Unlike a lease in Prefect, a lock is freed when its run is killed.
    """
    if _command_run.get():
        return False
    try:
        run.cleanup.enter_context(FileLock(run.home.folder("locks") / f"{run.name}.{kind}", 0))
    except Timeout:
        return True
    return False


def _logged_cause(home: Path, error: Exception) -> str:
    return f"{public_cause(error)} {log_error(home, error)}".strip()
