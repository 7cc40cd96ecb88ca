"""The flow `rollback`: tell MLflow of a withdrawal, which the command has already recorded."""

from prefect import flow

from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.monitoring import publish


@flow(name="rollback", flow_run_name="rollback {study}")
def rollback(study: str, version: int) -> None:
    """Move MLflow's aliases off a withdrawn version."""
    with open_run(study) as run:
        publish(run)
