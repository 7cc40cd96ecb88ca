"""Run the studies' schedules and the web interfaces until stopped."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from thyroflow.flows.commands.status import HomeStatus, home_status
from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.schedule import crons, due_since
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.terminal import say
from thyroflow.infra.services import Services, running
from thyroflow.registry import models
from thyroflow.registry.runs import RunKind
from thyroflow.tasks.core.errors import InputError

if TYPE_CHECKING:
    from thyroflow.flows.orchestration.deployments import Deployments


def serve(
    *studies: StudySource,
    home: Location | None = None,
    ready: Callable[[HomeStatus], None] = lambda status: None,
) -> None:
    """Run the schedules and the web interfaces until stopped. `ready` is called once they run."""
    contexts, opened = [StudyContext.open(study, home) for study in studies], open_home(home)
    names = [context.name for context in contexts]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two of these study files have the name {min(repeated)}.")
    with running(opened, (), say, serving=True) as services, services.prefect():
        with services.mlflow() as mlflow:
            for context in contexts:
                context.ledger.register(context.name, context.study.path)
                context.study.schedule.inbox.mkdir(parents=True, exist_ok=True)
                models.mirror(mlflow, context.ledger, context.name)
                refresh_monitoring(context)
        deployments = _deploy(services, contexts)
        deployments.close_killed_runs(shared_server=bool(opened.settings.prefect_url))
        status = home_status(home)
        served = tuple(study for study in status.studies if study.study in names)
        ready(status.model_copy(update={"studies": served, "unreadable": ()}))
        deployments.run()


def _deploy(services: Services, contexts: Sequence[StudyContext]) -> "Deployments":
    from thyroflow.flows.orchestration.deployments import Deployments
    from thyroflow.flows.promote import promote
    from thyroflow.flows.retrain import retrain
    from thyroflow.flows.score_inbox import score_inbox
    from thyroflow.flows.train import train

    deployments = Deployments(services, say)
    for context in contexts:
        study, schedules = context.study, crons(context.study)
        with context.read() as tx:
            missed = {kind for kind in schedules if due_since(tx, study, kind)}
        for kind, flow in ((RunKind.INBOX, score_inbox), (RunKind.RETRAIN, retrain)):
            deployments.add(flow, study, schedules.get(kind), missed=kind in missed)
        deployments.add(train, study)
        deployments.add(promote, study)
    return deployments
