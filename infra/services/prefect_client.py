"""Pointing this process's Prefect client, and its children's, at one server."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from thyroflow.infra.services.environment import replaced
from thyroflow.infra.settings import verbose

# Names with two underscores are not settings: they tell a flow run who it is.
_USERS_SETTINGS = "PREFECT_(?!_)"
_SILENT = logging.CRITICAL + 1


def private_home(folder: Path) -> dict[str, str]:
    """The variables that keep Prefect away from the user's profile."""
    return {"PREFECT_HOME": str(folder), "PREFECT_PROFILES_PATH": str(folder / "profiles.toml")}


@contextmanager
def pointed_at(url: str, auth: str | None, folder: Path) -> Iterator[None]:
    variables = private_home(folder) | {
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
    if not verbose():
        variables["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
        variables["PREFECT_LOGGING_INTERNAL_LEVEL"] = "CRITICAL"
    with replaced(variables, hiding=_USERS_SETTINGS), ExitStack() as undo:
        import prefect.main  # noqa: F401  (sets up its logging)
        from prefect import context
        from prefect.events.clients import PrefectEventsClient
        from prefect.events.worker import EventsWorker

        # Prefect read its settings on import. Other threads get the global ones.
        undo.callback(setattr, context, "GLOBAL_SETTINGS_CONTEXT", context.GLOBAL_SETTINGS_CONTEXT)
        context.refresh_global_settings_context()
        ours = context.GLOBAL_SETTINGS_CONTEXT
        undo.enter_context(context.SettingsContext(profile=ours.profile, settings=ours.settings))
        if not verbose():
            # Otherwise logs that cannot be delivered are reported on stderr.
            undo.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
            logging.raiseExceptions = False
            for logger in (logging.getLogger(), logging.getLogger("prefect._internal")):
                for handler in logger.handlers:
                    if handler.name in ("console", "debug"):
                        undo.callback(handler.setLevel, handler.level)
                        handler.setLevel(_SILENT)
        # By default each event waits seven seconds for a server that is gone.
        undo.callback(setattr, EventsWorker, "_client_override", EventsWorker._client_override)
        EventsWorker.set_client_override(
            PrefectEventsClient, api_url=f"{url}/api", reconnection_attempts=2
        )
        undo.callback(_deliver)
        yield


def _deliver() -> None:
    """Send the logs and events that are still queued, while their server is there."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    def drain() -> None:
        EventsWorker.drain_all(timeout=5)
        APILogWorker.drain_all(timeout=5)

    # In a notebook's thread, which runs an event loop, these calls would not wait.
    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    thread.join()
