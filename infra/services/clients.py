"""Pointing the Prefect and MLflow clients of this process, and of its children, at our servers."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.infra import private_api
from thyroflow.infra.services.environment import replaced
from thyroflow.infra.settings import verbose

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Names with two underscores are not settings: they tell a flow run who it is.
_USERS_SETTINGS = "PREFECT_(?!_)"


def prefect_home(folder: Path) -> dict[str, str]:
    """The variables that keep Prefect away from the user's profile."""
    return {"PREFECT_HOME": str(folder), "PREFECT_PROFILES_PATH": str(folder / "profiles.toml")}


@contextmanager
def prefect_at(url: str, auth: str | None, key: str | None, folder: Path) -> Iterator[None]:
    variables = prefect_home(folder) | {
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_UI_URL": url,
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        # A failing flow makes several calls, and each of the default five retries doubles its wait.
        "PREFECT_CLIENT_MAX_RETRIES": "1",
        "PREFECT_CLIENT_RETRY_JITTER_FACTOR": "0",
        "PREFECT_API_REQUEST_TIMEOUT": "20",
    }
    if auth:
        variables["PREFECT_API_AUTH_STRING"] = auth
    elif key:
        variables["PREFECT_API_KEY"] = key
    if not verbose():
        variables["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
        variables["PREFECT_LOGGING_INTERNAL_LEVEL"] = "CRITICAL"
    with replaced(variables, hiding=_USERS_SETTINGS), ExitStack() as undo:
        private_api.redirect_prefect(url, undo)
        yield


@contextmanager
def mlflow_at(
    url: str, username: str | None, password: str | None, token: str | None
) -> Iterator["MlflowClient"]:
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
    elif token:
        variables["MLFLOW_TRACKING_TOKEN"] = token
    with replaced(variables, hiding="MLFLOW_"), ExitStack() as undo:
        import mlflow

        private_api.redirect_mlflow(url, undo)
        if not verbose():
            logger = logging.getLogger("mlflow")
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield mlflow.MlflowClient(url, url)
