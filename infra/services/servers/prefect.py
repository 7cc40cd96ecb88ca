"""Prefect's server, on the store in the working folder.

Under `serve` it has the web interface and the scheduler. Otherwise it only records runs.
"""

import os
import sys
from pathlib import Path

from thyroflow.infra import private_api
from thyroflow.infra.maintenance.upgrades import upgrade_store
from thyroflow.infra.services.servers import web

_LOOP_SECONDS = {
    "SCHEDULER_RECENT_DEPLOYMENTS": 30,
    "LATE_RUNS": 60,
    "FOREMAN": 60,
    "CANCELLATION_CLEANUP": 300,
    "CLEANUP_RECONCILER": 300,
    "PAUSE_EXPIRATIONS": 300,
    "REPOSSESSOR": 300,
}
"""Prefect's defaults, of 5 to 20, are for thousands of runs a day."""


def main(serving: bool) -> None:
    os.environ.update(
        {
            f"PREFECT_SERVER_SERVICES_{name}_LOOP_SECONDS": str(s)
            for name, s in _LOOP_SECONDS.items()
        },
        # On stopping, Prefect writes one last batch of tasks, and by default that holds one event.
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE="10000",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
        PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY="PT1M",
        PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED="events,flow_runs,orphans",
        PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD=f"P{os.environ['THYROFLOW_KEEP_DAYS']}D",
        PREFECT_HOME=str(Path.cwd()),
        PREFECT_PROFILES_PATH=str(Path.cwd() / "profiles.toml"),
        PREFECT_SERVER_API_AUTH_STRING=os.environ.pop("THYROFLOW_SIGN_IN"),
        PREFECT_SERVER_CSRF_PROTECTION_ENABLED="true",
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=os.environ["THYROFLOW_OWN_URL"],
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_DATABASE_CONNECTION_URL="sqlite+aiosqlite:///prefect.db",
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false",
        # With leases in memory, a killed run would hold its slot for good.
        PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE="prefect.server.concurrency.lease_storage.filesystem",
        # Automations are made in the web interface, and would build the application a second time.
        PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED=str(serving),
        PREFECT_SERVER_UI_ENABLED=str(serving),
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        # By default the interface is unpacked inside the package, which may be read-only.
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(Path.cwd() / "ui"),
    )
    with web.gc_paused():
        upgrade_store(Path.cwd().parent, "prefect", private_api.migrate_prefect)
        app = private_api.prefect_app(ephemeral=not serving)
    web.serve(app, lifespan=True)


if __name__ == "__main__":
    main(serving="--serving" in sys.argv)
