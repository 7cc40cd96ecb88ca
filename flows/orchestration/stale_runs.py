"""Giving the right state in Prefect to runs that were killed, missed or skipped."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas import State
from prefect.client.schemas.filters import FlowRunFilter
from prefect.states import Cancelled, Crashed

from thyroflow.registry.orm import now


def close_killed_runs(deployments: Collection[UUID] = ()) -> None:
    """For when nothing can be running: of these deployments, or by default on the whole server."""
    where: dict[str, object] = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    if deployments:
        where["deployment_id"] = {"any_": list(deployments)}
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(where)):
            client.set_flow_run_state(run.id, Crashed(message="It was killed."), force=True)


def skip_missed_runs(deployment: UUID, *, keep_newest: bool) -> None:
    """Prefect would start every run that it missed, and one catches up on them all."""
    where = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": now() - timedelta(seconds=1)},
        }
    )
    with get_client(sync_client=True) as client:
        late = client.read_flow_runs(flow_run_filter=where)
        late.sort(key=lambda run: run.expected_start_time or now())
        for run in late[:-1] if keep_newest else late:
            client.set_flow_run_state(run.id, Cancelled(message="A later run catches up."))


def skipped(reason: str) -> State[Any]:
    return Cancelled(name="Skipped", message=reason)
