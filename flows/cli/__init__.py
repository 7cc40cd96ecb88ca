"""The `thyroflow` command. Each command imports its flow when it runs, so that help is quick."""

from thyroflow.flows.cli import building, evidence, operating, running, users
from thyroflow.flows.cli.app import app

__all__ = ["building", "evidence", "main", "operating", "running", "users"]


def main() -> None:
    app(prog_name="thyroflow")
