"""The studies' flows as Prefect deployments, and the runner that starts their runs."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas import FlowRun
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import SyncClientContext
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from thyroflow.flows.orchestration.ownership import claim_deployment
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stale_runs import close_killed_runs, skip_missed_runs
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.services import Services, is_transient
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.orm import now
from thyroflow.tasks.study.schedule_spec import spell_out
from thyroflow.tasks.study.spec import Study

_POLL_SECONDS = 5


@contextmanager
def tolerating_outages() -> Iterator[None]:
    """For what is tried again in a moment."""
    try:
        yield
    except Exception as error:
        if not is_transient(error):
            raise


@dataclass(frozen=True)
class Deployment:
    id: UUID
    scheduled: bool

    def is_paused(self) -> bool:
        """Prefect has a switch for the deployment, and one for its schedule."""
        try:
            with get_client(sync_client=True) as client:
                found = client.read_deployment(self.id)
        except ObjectNotFound:
            raise SettingsError("A deployment was deleted in Prefect. Start serve again.") from None
        return found.paused or not any(each.active for each in found.schedules)

    def has_run(self, first: datetime, last: datetime) -> bool:
        return bool(_runs([self.id], expected_start_time={"after_": first, "before_": last}))

    def start(self) -> None:
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(self.id)


class Deployments:
    def __init__(self, services: Services, ledger: Ledger) -> None:
        self._services, self._ledger = services, ledger
        # Runs are never fetched early, so that a missed one can be told from one that is due.
        self._runner = Runner(
            "thyroflow", query_seconds=_POLL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False
        )
        self._ids: list[UUID] = []
        self._reported = now()

    def add(self, flow: Flow[Any, Any], study: Study, cron: str | None = None) -> Deployment:
        """What someone has paused in Prefect stays paused."""
        paused, active = False, True
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            before = client.read_deployment_by_name(f"{flow.name}/{study.name}")
            paused, active = before.paused, all(each.active for each in before.schedules)
        page = f"{self._services.endpoints.console_url}/studies/{study.name}"
        spelt, zone = [spell_out(cron)] if cron else [], zone_of(study).key
        added = self._runner.add_flow(
            flow,
            name=study.name,
            schedules=[Cron(s.text, timezone=zone, day_or=s.day_or, active=active) for s in spelt],
            paused=paused,
            tags=claim_deployment(flow.name, study.name, self._ledger),
            parameters={"study": study.name},
            description=f"{flow.description}\n\n[The page of {study.name}]({page})",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        assert isinstance(added, UUID)
        self._ids.append(added)
        skip_missed_runs(added, keep_newest=False)
        return Deployment(added, scheduled=bool(cron))

    def close_killed_runs(self, *, shared_server: bool) -> None:
        close_killed_runs(self._ids if shared_server else ())

    def ended_runs(self) -> Iterator[FlowRun]:
        """Those that have ended since the last call."""
        runs = _runs(self._ids, end_time={"after_": self._reported})
        for run in sorted(runs, key=lambda run: run.end_time or now()):
            if run.end_time and run.end_time > self._reported:
                self._reported = run.end_time
                yield run

    def run(self, look: Callable[[], None]) -> None:
        """Until stopped, or until a server dies: whatever restarts `serve` restarts that too."""
        # One client for all looks: a new one costs a TLS context and a CSRF token.
        with SyncClientContext.get_or_create():
            asyncio.run(self._run(look))

    async def _run(self, look: Callable[[], None]) -> None:
        polling = asyncio.create_task(self._runner.start())
        try:
            while not polling.done():
                self._services.check()
                await asyncio.to_thread(look)
                await asyncio.wait([polling], timeout=_POLL_SECONDS)
            polling.result()
        finally:
            polling.cancel()


def _runs(deployments: Sequence[UUID], **where: object) -> list[FlowRun]:
    own = FlowRunFilter.model_validate({"deployment_id": {"any_": deployments}, **where})
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=own)
