"""Homes for tests. Migrating two empty stores takes seconds, so it is done once and copied."""

import functools
import tempfile
from pathlib import Path

from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.snapshots import snapshot
from thyroflow.infra.services import running
from thyroflow.infra.services.health import Probe

STORES = ("mlflow/mlflow.db", "prefect/prefect.db")


@functools.cache
def _migrated():
    folder = tempfile.TemporaryDirectory(prefix="thyroflow-home-")
    with running(Home.open(Path(folder.name)), {"prefect", "mlflow"}, print) as services:
        at = services.endpoints
        sign_in = at.prefect_auth.get_secret_value()
        Probe("Prefect", at.prefect_url, "/api/health", sign_in, "").require(600)
        Probe("MLflow", at.mlflow_url, "/health", sign_in, "").require(600)
    return folder


def new_home(path, settings=""):
    """A home as after its first command, with `settings` as its settings.toml."""
    for name in STORES:
        snapshot(Path(_migrated().name, name), path / name)
    (path / "settings.toml").write_text(settings)
    return Home.open(path)
