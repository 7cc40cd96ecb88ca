"""Pointing this process's MLflow client at one server."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from thyroflow.infra.services.environment import replaced
from thyroflow.infra.settings import verbose

if TYPE_CHECKING:
    from mlflow import MlflowClient


@contextmanager
def pointed_at(url: str, username: str | None, password: str | None) -> Iterator["MlflowClient"]:
    variables = {
        "MLFLOW_TRACKING_URI": url,
        "MLFLOW_REGISTRY_URI": url,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
        # By default a server that is gone is tried for four minutes.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
    if username and password:
        variables.update(MLFLOW_TRACKING_USERNAME=username, MLFLOW_TRACKING_PASSWORD=password)
    with replaced(variables, hiding="MLFLOW_"), ExitStack() as undo:
        import mlflow
        from mlflow.tracking._model_registry import utils as registry
        from mlflow.tracking._tracking_service import utils as tracking

        # What a notebook has set outranks the environment, and has no getter that tells it apart.
        for module, name in ((tracking, "_tracking_uri"), (registry, "_registry_uri")):
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, url)
        if not verbose():
            logger = logging.getLogger("mlflow")
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield mlflow.MlflowClient(url, url)
