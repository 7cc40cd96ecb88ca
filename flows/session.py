"""A desk with its services running, inside a Prefect flow run.

Prefect and MLflow read the user's profile and set up telemetry as they are imported, so nothing
imports either before the services have set their environment.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from thyroflow.flows.desk import Desk
from thyroflow.flows.stages import in_flow
from thyroflow.flows.steps.workers import Workers
from thyroflow.flows.terminal import say
from thyroflow.infra.home import Home
from thyroflow.infra.services import Need, Services, running, served
from thyroflow.registry import models
from thyroflow.registry.versions import find_version
from thyroflow.tasks.scoring.scorer import Scorer

if TYPE_CHECKING:
    from mlflow import MlflowClient

R = TypeVar("R")


@dataclass(frozen=True)
class Session:
    desk: Desk
    workers: Workers
    mlflow: "MlflowClient"

    def load(self, number: int) -> Scorer:
        with self.desk.read() as book:
            version = find_version(book, number)
        return models.load(self.mlflow, self.desk.name, number, version.mlflow_run, version.digest)

    def mirror(self) -> None:
        models.mirror(self.mlflow, self.desk.ledger, self.desk.name)


@contextmanager
def with_prefect(home: Home, *others: Need) -> Iterator[Services]:
    with running(home, {"prefect", *others}, say) as services, services.prefect():
        from thyroflow.flows.leftovers import close_killed_runs

        if not (home.settings.prefect_url or served(home)):
            close_killed_runs()
        yield services


def run_flow(name: str, desk: Desk, work: Callable[[Session], R], *, cluster: bool = False) -> R:
    """`cluster` starts Dask beside the servers; otherwise it starts when it is first needed."""
    others: tuple[Need, ...] = ("mlflow", "dask") if cluster else ("mlflow",)
    with with_prefect(desk.home, *others) as services, services.mlflow() as mlflow:
        session = Session(desk, Workers(desk.home, services.cluster), mlflow)

        def body() -> R:
            from prefect.artifacts import create_link_artifact

            if pages := services.endpoints.pages_url:
                create_link_artifact(f"{pages}/{desk.name}/", link_text=f"The page of {desk.name}")
            session.mirror()
            return work(session)

        return in_flow(name, desk.name, body)
