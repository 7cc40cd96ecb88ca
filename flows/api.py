"""The commands as Python functions, for notebooks and scripts."""

from collections.abc import Iterator
from contextlib import contextmanager

from thyroflow.flows.commands.check import check
from thyroflow.flows.commands.demo import demo
from thyroflow.flows.commands.features import extract, tile
from thyroflow.flows.commands.history import history
from thyroflow.flows.commands.init import init
from thyroflow.flows.commands.outcomes import outcomes
from thyroflow.flows.commands.prune import prune
from thyroflow.flows.commands.scoring import explain, score, score_inbox
from thyroflow.flows.commands.serve import serve
from thyroflow.flows.commands.status import status
from thyroflow.flows.commands.versions import promote, retrain, rollback, train, validate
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
    "check",
    "demo",
    "explain",
    "extract",
    "history",
    "init",
    "load_study",
    "outcomes",
    "promote",
    "prune",
    "retrain",
    "rollback",
    "score",
    "score_inbox",
    "serve",
    "services",
    "status",
    "tile",
    "train",
    "validate",
]


@contextmanager
def services(home: Location | None = None) -> Iterator[None]:
    """Keep the services up for several calls, with MLflow's own functions pointed at them."""
    with running(open_home(home), {"prefect", "mlflow"}, say) as started, started.mlflow():
        yield
