"""MLflow's server, in one process, on the store in the working folder."""

import os
from pathlib import Path

from thyroflow.infra.maintenance.upgrades import upgrade_store
from thyroflow.infra.services.servers import web
from thyroflow.infra.services.servers.startup import without_collection


def _migrate(database: Path) -> None:
    import sqlalchemy
    from mlflow.store.db import utils

    existed = database.exists()
    engine = sqlalchemy.create_engine(f"sqlite:///{database.relative_to(Path.cwd())}")
    # The draft is synced once, when it is complete.
    sqlalchemy.event.listen(engine, "connect", lambda c, _: c.execute("PRAGMA synchronous = OFF"))
    (utils._upgrade_db if existed else utils._initialize_tables)(engine)
    engine.dispose()


def main() -> None:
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
    with without_collection():
        upgrade_store(Path.cwd().parent, "mlflow", _migrate)

        from mlflow.server import handlers
        from mlflow.server.asgi import app

        handlers.initialize_backend_stores()
    web.serve(web.protected(app))


if __name__ == "__main__":
    main()
