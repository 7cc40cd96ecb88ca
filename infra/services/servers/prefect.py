"""Prefect's server, on the store in the working folder.

Under `serve` it has the web interface and the scheduler. Otherwise it only records runs.
"""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from thyroflow.infra.maintenance.upgrades import upgrade_store
from thyroflow.infra.services.servers import web
from thyroflow.infra.services.servers.startup import without_collection


def _url(database: str | Path) -> str:
    return f"sqlite+aiosqlite:///{database}"


def _migrate(database: Path) -> None:
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import (
        provide_database_interface,
        temporary_database_config,
    )

    async def migrate() -> None:
        draft = provide_database_interface()
        await draft.create_db()
        await (await draft.engine()).dispose()

    with temporary_database_config(AioSqliteConfiguration(_url(database.relative_to(Path.cwd())))):
        asyncio.run(migrate())


async def _events_recorded() -> None:
    """Tasks are recorded from a queue of events, which Prefect would drop on stopping."""
    from prefect.server.utilities.messaging.memory import Topic

    readers = Topic.by_name("events")._subscriptions
    deadline = time.monotonic() + 5
    while any(reader._queue.qsize() for reader in readers):
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(0.02)


def main(serving: bool) -> None:
    os.environ.update(
        PREFECT_HOME=str(Path.cwd()),
        PREFECT_PROFILES_PATH=str(Path.cwd() / "profiles.toml"),
        PREFECT_SERVER_API_AUTH_STRING=os.environ.pop("THYROFLOW_SIGN_IN"),
        PREFECT_SERVER_CSRF_PROTECTION_ENABLED="true",
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=os.environ["THYROFLOW_OWN_URL"],
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_DATABASE_CONNECTION_URL=_url("prefect.db"),
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false",
        # With leases in memory, a killed run would hold its slot for good.
        PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE="prefect.server.concurrency.lease_storage.filesystem",
        PREFECT_SERVER_UI_ENABLED=str(serving),
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        # By default the interface is unpacked inside the package, which may be read-only.
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(Path.cwd() / "ui"),
    )
    with without_collection():
        upgrade_store(Path.cwd().parent, "prefect", _migrate)

        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not serving)
    services = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        async with services(app):
            yield
            await _events_recorded()

    app.router.lifespan_context = lifespan
    web.serve(app, lifespan=True)


if __name__ == "__main__":
    main(serving="--serving" in sys.argv)
