"""Run the studies' schedules and the web interfaces until stopped."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from thyroflow.flows.commands.status import HomeStatus, home_status
from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.failures import public_cause
from thyroflow.flows.orchestration.schedule import crons
from thyroflow.flows.steps.intake.folders import require_folders
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.terminal import say
from thyroflow.infra import alerts
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.registry import models
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.runs import RunKind
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import suggestion

if TYPE_CHECKING:
    from thyroflow.flows.orchestration.deployments import Deployments
    from thyroflow.flows.watch import Watch


def serve(
    *studies: StudySource,
    home: Location | None = None,
    ready: Callable[[HomeStatus], None] = lambda status: None,
) -> None:
    """Run the schedules and the web interfaces until stopped. `ready` is called once they run."""
    opened = open_home(home)
    contexts = _active([StudyContext.open(study, home) for study in studies])
    _require_known_heartbeats(opened)
    with running(opened, (), say, serving=True) as services, services.prefect():
        from thyroflow.flows.orchestration.deployments import Deployments
        from thyroflow.flows.watch import Rounds

        with services.mlflow() as mlflow:
            for context in contexts:
                # One study's share must not keep the others from running. Its runs will say so.
                with suppress(ServiceError):
                    require_folders(context)
                models.mirror(mlflow, context.ledger, context.name)
                refresh_monitoring(context)
        deployments = Deployments(services, Ledger(opened))
        watches = [_deploy(deployments, context) for context in contexts]
        deployments.close_killed_runs(shared_server=bool(opened.settings.prefect_url))
        status, names = home_status(home), {context.name for context in contexts}
        served = tuple(study for study in status.studies if study.study in names)
        ready(status.model_copy(update={"studies": served, "unreadable": ()}))
        try:
            deployments.run(Rounds(opened, deployments, watches))
        except Exception as error:
            stopped = f"No study is scored until it is started again. {public_cause(error)}"
            alerts.send(opened.settings, "thyroflow: serve has stopped", stopped)
            raise


def _active(contexts: Sequence[StudyContext]) -> list[StudyContext]:
    """A retired study may stay on a supervisor's command line."""
    names = [context.name for context in contexts]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two of these study files have the name {min(repeated)}.")
    active = [context for context in contexts if not context.retired]
    for context in contexts:
        if context in active or not active:
            context.register()
        else:
            say(f"{context.name} is retired, and is not served.")
    return active


def _require_known_heartbeats(home: Home) -> None:
    studies = Ledger(home).studies()
    for name in sorted(home.settings.heartbeat_urls.keys() - studies.keys()):
        raise SettingsError(
            f"heartbeat_urls names {name}, which is no study of this home."
            f"{suggestion(name, studies)}"
        )


def _deploy(deployments: "Deployments", context: StudyContext) -> "Watch":
    from thyroflow.flows.promote import promote
    from thyroflow.flows.retrain import retrain
    from thyroflow.flows.score_inbox import score_inbox
    from thyroflow.flows.train import train
    from thyroflow.flows.watch import Watch

    study, schedules = context.study, crons(context.study)
    added = {
        RunKind.INBOX: deployments.add(score_inbox, study, schedules[RunKind.INBOX]),
        RunKind.RETRAIN: deployments.add(retrain, study, schedules.get(RunKind.RETRAIN)),
    }
    deployments.add(train, study)
    deployments.add(promote, study)
    return Watch(context, added)
