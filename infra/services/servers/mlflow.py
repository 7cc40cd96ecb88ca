"""MLflow's server, in one process, on the store in the working folder."""

from pathlib import Path

from thyroflow.infra import private_api
from thyroflow.infra.maintenance.upgrades import upgrade_store
from thyroflow.infra.services.servers import web

if __name__ == "__main__":
    with web.gc_paused():
        upgrade_store(Path.cwd().parent, "mlflow", private_api.migrate_mlflow)
        app = private_api.mlflow_app()
    web.serve(web.protected(app))
