"""Every use of an undocumented part of Prefect, MLflow or Dask.

Their versions are bounded for this file's sake: see docs/team.md before widening a range.
Each function imports its own library, since they take seconds.
"""

import asyncio
import logging
import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from thyroflow.infra.settings import verbose

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Worker


def redirect_prefect(url: str, undo: ExitStack) -> None:
    """Make Prefect's client follow the environment, until `undo` closes."""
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
                    handler.setLevel(logging.CRITICAL + 1)
    # By default each event waits seven seconds for a server that is gone.
    undo.callback(setattr, EventsWorker, "_client_override", EventsWorker._client_override)
    EventsWorker.set_client_override(
        PrefectEventsClient, api_url=f"{url}/api", reconnection_attempts=2
    )
    undo.callback(_flush_prefect)


def _flush_prefect() -> None:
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


def migrate_prefect(database: Path) -> None:
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import (
        provide_database_interface,
        temporary_database_config,
    )

    async def migrate() -> None:
        draft = provide_database_interface()
        await draft.create_db()
        await (await draft.engine()).dispose()

    url = f"sqlite+aiosqlite:///{database.relative_to(Path.cwd())}"
    with temporary_database_config(AioSqliteConfiguration(url)):
        asyncio.run(migrate())


async def _prefect_events_recorded() -> None:
    """Tasks are recorded from a queue of events, which Prefect would drop on stopping."""
    from prefect.server.utilities.messaging.memory import Topic

    readers = Topic.by_name("events")._subscriptions
    deadline = time.monotonic() + 15
    while any(reader._queue.qsize() for reader in readers):
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(0.02)


def _queue_prefect_transactions() -> None:
    """Make each transaction take SQLite's write lock as it begins, where it can wait for it.

    Prefect reads first, as when it creates a flow run. If another connection writes in between,
    SQLite fails the transaction at once, whatever the timeout, and the request gets a 503.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction
    AioSqliteConfiguration.begin_transaction = (  # type: ignore[method-assign]
        lambda self, session, with_for_update=False: begin(self, session, with_for_update=True)
    )


def _tune_prefect_services() -> None:
    from prefect.server.api import background_workers
    from prefect.server.services import db_vacuum, perpetual_services

    # Its queue wakes the worker, which would otherwise also poll eight times a second.
    pause = timedelta(seconds=3)
    vars(background_workers)["Worker"] = partial(
        vars(background_workers)["Worker"],
        minimum_check_interval=pause,
        scheduling_resolution=pause,
    )
    # A home that is never served must lose its old runs too.
    for service in perpetual_services._PERPETUAL_SERVICES:
        service.run_in_ephemeral |= service.function.__module__ == db_vacuum.__name__


def _pace_prefect_listeners() -> None:
    """Two listeners wait for cancelled chores, and each would wake a thread ten times a second."""
    from burner_redis.pubsub import PubSub

    read = PubSub.get_message

    async def read_and_rest(*arguments: Any, **options: Any) -> Any:
        if (message := await read(*arguments, **options)) is None:
            await asyncio.sleep(2)
        return message

    PubSub.get_message = read_and_rest


def prefect_app(ephemeral: bool) -> Any:
    from prefect.server.api.server import create_app

    _queue_prefect_transactions()
    _tune_prefect_services()
    if not ephemeral:  # Resting delays the server's end, which a single command would wait for.
        _pace_prefect_listeners()
    app = create_app(ephemeral=ephemeral)
    services = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        async with services(app):
            yield
            await _prefect_events_recorded()

    app.router.lifespan_context = lifespan
    return app


def redirect_mlflow(url: str, undo: ExitStack) -> None:
    from mlflow.tracking._model_registry import utils as registry
    from mlflow.tracking._tracking_service import utils as tracking

    # What a notebook has set outranks the environment, and has no getter that tells it apart.
    for module, name in ((tracking, "_tracking_uri"), (registry, "_registry_uri")):
        undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, url)


def migrate_mlflow(database: Path) -> None:
    import sqlalchemy
    from mlflow.store.db import utils

    existed = database.exists()
    engine = sqlalchemy.create_engine(f"sqlite:///{database.relative_to(Path.cwd())}")
    # The draft is synced once, when it is complete.
    sqlalchemy.event.listen(engine, "connect", lambda c, _: c.execute("PRAGMA synchronous = OFF"))
    (utils._upgrade_db if existed else utils._initialize_tables)(engine)
    engine.dispose()


def mlflow_model_folder(store: Path, name: str, number: int, run_id: str) -> Path | None:
    """None unless the store has that version, from that run, with its files."""
    query = (
        "SELECT source FROM model_versions WHERE name = ? AND version = ? AND run_id = ? "
        "AND current_stage != 'Deleted_Internal'"
    )
    address = f"{(store / 'mlflow.db').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        for (source,) in database.execute(query, (name, number, run_id)).fetchall():
            folder = store / "artifacts" / str(source).removeprefix("mlflow-artifacts:/")
            return folder if (folder / "data/scorer").is_dir() else None
    return None


def mlflow_app() -> Any:
    # These stand for the options of `mlflow server`, which would import MLflow twice more.
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE="sqlite:///mlflow.db",
        _MLFLOW_SERVER_REGISTRY_STORE="sqlite:///mlflow.db",
        _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=os.environ.get("THYROFLOW_ARTIFACTS", "./artifacts"),
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
        _MLFLOW_SGI_NAME="uvicorn",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
    )
    from mlflow.server import handlers
    from mlflow.server.asgi import app

    handlers.initialize_backend_stores()
    return app


async def scheduler_release(client: "Client") -> str:
    """Client.get_versions would also wait for every worker."""
    assert client.scheduler is not None
    return str((await client.scheduler.versions(packages=[]))["packages"]["distributed"])


class Capacity(NamedTuple):
    threads: int
    gpus: int
    memory: int | None


def worker_capacity(worker: "Worker") -> Capacity:
    gpus = int(worker.state.total_resources.get("GPU", 0))
    return Capacity(worker.state.nthreads, gpus, worker.memory_manager.memory_limit)


def extensions(worker: "Worker") -> dict[str, Any]:
    """Objects whose `close` is called when the worker closes."""
    return worker.extensions


def replica(worker: "Worker", key: str) -> Any:
    """A finished task's result, copied from a peer if need be. Dask frees it with the others."""
    from distributed.utils import sync

    if key not in worker.data:
        replicate, here = worker.scheduler.replicate, [worker.address]
        sync(worker.loop, replicate, keys=[key], n=1, workers=here, delete=False)
    return worker.data[key]


def task_state(worker: "Worker", key: "Key") -> str:
    return worker.state.tasks[key].state


def starved(worker: "Worker", prefix: str) -> bool:
    """Whether a task whose name starts with `prefix` waits for a thread, and none has one."""
    states = {t.state for t in list(worker.state.tasks.values()) if t.prefix.startswith(prefix)}
    return "executing" not in states and not states.isdisjoint({"ready", "constrained"})
