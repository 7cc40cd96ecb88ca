"""The commands as Python functions, for notebooks and scripts."""

from collections.abc import Iterator
from contextlib import contextmanager

from thyroflow.flows.check import check
from thyroflow.flows.demo import demo
from thyroflow.flows.desk import Location, open_home
from thyroflow.flows.desk import as_study as load_study
from thyroflow.flows.explain import explain
from thyroflow.flows.extract import extract
from thyroflow.flows.history import history
from thyroflow.flows.init import init
from thyroflow.flows.outcomes import outcomes
from thyroflow.flows.promote import promote
from thyroflow.flows.prune import prune
from thyroflow.flows.retrain import retrain
from thyroflow.flows.rollback import rollback
from thyroflow.flows.score import score
from thyroflow.flows.score_inbox import score_inbox
from thyroflow.flows.serve import serve
from thyroflow.flows.status import status
from thyroflow.flows.terminal import say
from thyroflow.flows.tile import tile
from thyroflow.flows.train import train
from thyroflow.flows.validate import validate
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
