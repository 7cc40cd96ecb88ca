"""The studies' flows as Prefect deployments, and the runner that starts their runs."""

import asyncio
from collections.abc import Callable
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stale_runs import close_killed_runs, skip_missed_runs
from thyroflow.infra.services import Services
from thyroflow.registry.orm import now
from thyroflow.tasks.study.spec import Study

_POLL_SECONDS = 5


class Deployments:
    def __init__(self, services: Services, say: Callable[[str], None]) -> None:
        self._services, self._say = services, say
        # Runs are never fetched early, so that a missed one can be told from one that is due.
        self._runner = Runner(
            "thyroflow", query_seconds=_POLL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False
        )
        self._ids: list[UUID] = []
        self._scheduled: list[UUID] = []
        self._reported = now()

    def add(
        self, flow: Flow[Any, Any], study: Study, cron: str | None = None, *, missed: bool = False
    ) -> None:
        """`missed` starts one run at once, to catch up."""
        page = f"{self._services.endpoints.pages_url}/{study.name}/"
        deployment = self._runner.add_flow(
            flow,
            name=study.name,
            schedules=[Cron(cron, timezone=zone_of(study).key)] if cron else [],
            parameters={"study": study.name},
            description=f"{flow.description}\n\n[The page of {study.name}]({page})",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        assert isinstance(deployment, UUID)
        self._ids.append(deployment)
        self._scheduled += [deployment] if cron else []
        skip_missed_runs(deployment, keep_newest=False)
        if missed:
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(deployment)

    def close_killed_runs(self, *, shared_server: bool) -> None:
        close_killed_runs(self._ids if shared_server else ())

    def run(self) -> None:
        """Until stopped, or until a server dies: whatever restarts `serve` restarts that too."""
        asyncio.run(self._watch())

    async def _watch(self) -> None:
        polling = asyncio.create_task(self._runner.start())
        try:
            while not (await asyncio.wait([polling], timeout=_POLL_SECONDS))[0]:
                self._services.check()
                for deployment in self._scheduled:
                    await asyncio.to_thread(skip_missed_runs, deployment, keep_newest=True)
                await asyncio.to_thread(self._report_ended_runs)
            polling.result()
        finally:
            polling.cancel()

    def _report_ended_runs(self) -> None:
        where = {"deployment_id": {"any_": self._ids}, "end_time": {"after_": self._reported}}
        with get_client(sync_client=True) as client:
            runs = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(where))
        for run in sorted(runs, key=lambda run: run.end_time or now()):
            if run.end_time and run.state and run.end_time > self._reported:
                self._reported = run.end_time
                ended = f"{run.end_time.astimezone():%Y-%m-%d %H:%M:%S} {run.name}"
                took = f"{run.state_name} after {run.total_run_time.total_seconds():.0f} s."
                self._say(f"{ended}: {took} {run.state.message or ''}".strip())
