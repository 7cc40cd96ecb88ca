"""The commands as Python functions, for notebooks and scripts."""

from collections.abc import Iterator
from contextlib import contextmanager

from thyroflow.flows.commands.alerts import alerts
from thyroflow.flows.commands.check import check
from thyroflow.flows.commands.compare import compare
from thyroflow.flows.commands.demo import demo
from thyroflow.flows.commands.examinations import examinations
from thyroflow.flows.commands.features import extract, tile
from thyroflow.flows.commands.history import history
from thyroflow.flows.commands.init import init
from thyroflow.flows.commands.lifecycle import move, resume, retire
from thyroflow.flows.commands.outcomes import outcomes, retract
from thyroflow.flows.commands.patients import forget, void
from thyroflow.flows.commands.predictions import predictions
from thyroflow.flows.commands.prune import prune
from thyroflow.flows.commands.scoring import explain, score, score_inbox
from thyroflow.flows.commands.serve import serve
from thyroflow.flows.commands.sites import export, import_, recalibrate
from thyroflow.flows.commands.status import status
from thyroflow.flows.commands.users import add_user, change_user, issue_token, remove_user, users
from thyroflow.flows.commands.versions import promote, retrain, rollback, set_aside, train, validate
from thyroflow.flows.context import Location, load_study, open_home
from thyroflow.flows.terminal import say
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.services import running
from thyroflow.tasks.core.errors import DamagedError, InputError

__all__ = [
    "DamagedError",
    "InputError",
    "ServiceError",
    "SettingsError",
    "add_user",
    "alerts",
    "change_user",
    "check",
    "compare",
    "demo",
    "examinations",
    "explain",
    "export",
    "extract",
    "forget",
    "history",
    "import_",
    "init",
    "issue_token",
    "load_study",
    "move",
    "outcomes",
    "predictions",
    "promote",
    "prune",
    "recalibrate",
    "remove_user",
    "resume",
    "retire",
    "retract",
    "retrain",
    "rollback",
    "score",
    "score_inbox",
    "serve",
    "services",
    "set_aside",
    "status",
    "tile",
    "train",
    "users",
    "validate",
    "void",
]


@contextmanager
def services(home: Location | None = None) -> Iterator[None]:
    """Keep the services up for several calls, with MLflow's own functions pointed at them."""
    with running(open_home(home), {"prefect", "mlflow"}, say) as started, started.mlflow():
        yield
