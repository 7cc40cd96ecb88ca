"""Run the studies' schedules and the web interfaces until stopped."""

from collections.abc import Callable

from thyroflow.flows.desk import Desk, Location, StudySource, open_home
from thyroflow.flows.status import HomeStatus, home_status
from thyroflow.flows.steps.review import review
from thyroflow.flows.terminal import say
from thyroflow.infra.services import running
from thyroflow.registry import models
from thyroflow.tasks.core.errors import InputError


def serve(
    *studies: StudySource,
    home: Location | None = None,
    ready: Callable[[HomeStatus], None] = lambda status: None,
) -> None:
    desks = [Desk.open(study, home) for study in studies]
    names = [desk.name for desk in desks]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two of these study files have the name {min(repeated)}.")
    with running(open_home(home), (), say, serving=True) as services, services.prefect():
        from thyroflow.flows.deployments import Deployments

        with services.mlflow() as mlflow:
            for desk in desks:
                desk.study.schedule.inbox.mkdir(parents=True, exist_ok=True)
                models.mirror(mlflow, desk.ledger, desk.name)
                review(desk)
        deployments = Deployments(services, desks)
        status = home_status(home)
        served = tuple(study for study in status.studies if study.study in names)
        ready(status.model_copy(update={"studies": served, "unreadable": ()}))
        deployments.run()
