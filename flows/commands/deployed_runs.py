"""Starting a served study's runs in Prefect, and following them."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from thyroflow.flows.context import StudyContext
from thyroflow.flows.results import Result
from thyroflow.flows.runs import with_prefect
from thyroflow.registry.audit import Action, record_action
from thyroflow.registry.orm import now
from thyroflow.tasks.core.errors import InputError

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.client.schemas import FlowRun

Work = Literal["score", "train"]

_FLOWS = ("score", "train", "retrain", "validate", "promote", "rollback")
_LISTED = 30
_STARTED_BY = "started by "
_PREFECTS_OWN = (
    "Finished in state",
    "Beginning flow run",
    "Runner ",
    "Opening ",
    "Process ",
    "Completed sub",
    " > ",
)


class Run(Result):
    id: UUID
    flow: str
    state: str
    """Prefect's name for it, such as `Scheduled`, `Running`, `Completed` or `Failed`."""
    ended: bool
    message: str
    at: datetime
    seconds: float
    started_by: str | None
    """Where a person started it from the console."""


class RunLog(Run):
    lines: tuple[str, ...]
    """Counts and versions, never an ID or a path."""


def start(context: StudyContext, work: Work) -> Run:
    """Score the inbox, or train a version without promoting it. `serve` does the work."""
    context.require_active()
    if work == "score":
        context.promotions().require_champion()
    with with_prefect(context.home), _client() as client:
        from prefect.exceptions import ObjectNotFound

        # A second click must not train twice. Scoring that has begun may have missed a new box.
        for run in _recent(client, context.name):
            covers = run.state == "Scheduled" or (work == "train" and not run.ended)
            if run.flow == work and covers:
                return run
        try:
            deployment = client.read_deployment_by_name(f"{work}/{context.name}")
        except ObjectNotFound:
            raise InputError(
                f"{context.name} is not being served. Start thyroflow serve with its file."
            ) from None
        started = client.create_flow_run_from_deployment(
            deployment.id, name=f"{work} {context.name}", tags=[_STARTED_BY + context.actor.name]
        )
    record_action(context.ledger, context.actor, Action.STARTED_RUN, work, study=context.name)
    return _run(started)


def recent_runs(context: StudyContext) -> list[Run]:
    """Newest first, whoever started them."""
    with with_prefect(context.home), _client() as client:
        return _recent(client, context.name)


def run_log(context: StudyContext, run: UUID) -> RunLog | None:
    with with_prefect(context.home), _client() as client:
        from prefect.client.schemas.filters import LogFilter

        for found in _recent(client, context.name, id={"any_": [run]}):
            logs = client.read_logs(LogFilter.model_validate({"flow_run_id": {"any_": [run]}}))
            lines = [log.message for log in logs if not log.message.startswith(_PREFECTS_OWN)]
            return RunLog(**vars(found), lines=tuple(lines))
    return None


def _client() -> "SyncPrefectClient":
    from prefect.client.orchestration import get_client

    return get_client(sync_client=True)


def _recent(client: "SyncPrefectClient", study: str, **where: object) -> list[Run]:
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.client.schemas.sorting import FlowRunSort

    where["name"] = {"any_": [f"{flow} {study}" for flow in _FLOWS]}
    runs = client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(where),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        limit=_LISTED,
    )
    return list(map(_run, runs))


def _run(run: "FlowRun") -> Run:
    people = [tag.removeprefix(_STARTED_BY) for tag in run.tags if tag.startswith(_STARTED_BY)]
    return Run(
        id=run.id,
        flow=run.name.split()[0],
        state=run.state_name or "",
        ended=bool(run.state and run.state.is_final()),
        message=(run.state and run.state.message) or "",
        at=run.start_time or run.expected_start_time or now(),
        seconds=run.estimated_run_time.total_seconds(),
        started_by=next(iter(people), None),
    )
