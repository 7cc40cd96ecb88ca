"""Prefect, MLflow and Dask for one command: the team's, those of `serve`, or its own."""

from thyroflow.infra.services.endpoints import Endpoints
from thyroflow.infra.services.health import is_transient
from thyroflow.infra.services.ownership import served
from thyroflow.infra.services.session import Need, Services, running

__all__ = ["Endpoints", "Need", "Services", "is_transient", "running", "served"]
