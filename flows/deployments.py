"""The studies' schedules as Prefect deployments, and the runner that starts their runs."""

import asyncio
from collections.abc import Sequence
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from thyroflow.flows.desk import Desk
from thyroflow.flows.leftovers import close_killed_runs, skip_missed_runs
from thyroflow.flows.scheduled import scheduled_retrain, scheduled_score
from thyroflow.flows.timetable import crons, due_since, zone_of
from thyroflow.infra.services import Services
from thyroflow.registry.runs import Kind

_FLOWS = {Kind.INBOX: scheduled_score, Kind.RETRAIN: scheduled_retrain}
_POLL_SECONDS = 5


class Deployments:
    def __init__(self, services: Services, desks: Sequence[Desk]) -> None:
        self._services = services
        # Runs are never fetched early, so that a missed one can be told from one that is due.
        self._runner = Runner(
            "thyroflow", query_seconds=_POLL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False
        )
        self._ids = [self._deploy(desk, kind) for desk in desks for kind in crons(desk.study)]
        close_killed_runs(self._ids if desks[0].home.settings.prefect_url else ())

    def run(self) -> None:
        """Until stopped, or until a server dies: whatever restarts `serve` restarts that too."""
        asyncio.run(self._watch())

    def _deploy(self, desk: Desk, kind: Kind) -> UUID:
        page = f"{self._services.endpoints.pages_url}/{desk.name}/"
        deployment = self._runner.add_flow(
            _FLOWS[kind],
            name=desk.name,
            schedule=Cron(crons(desk.study)[kind], timezone=zone_of(desk.study).key),
            parameters={"study": desk.name},
            description=f"[The page of {desk.name}]({page})",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        assert isinstance(deployment, UUID)
        skip_missed_runs(deployment, keep_newest=False)
        with desk.read() as book:
            missed = due_since(book, desk.study, kind)
        if missed:
            with get_client(sync_client=True) as client:
                client.create_flow_run_from_deployment(deployment)
        return deployment

    async def _watch(self) -> None:
        polling = asyncio.create_task(self._runner.start())
        try:
            while not (await asyncio.wait([polling], timeout=_POLL_SECONDS))[0]:
                self._services.check()
                for deployment in self._ids:
                    await asyncio.to_thread(skip_missed_runs, deployment, keep_newest=True)
            polling.result()
        finally:
            polling.cancel()
