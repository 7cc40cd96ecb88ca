"""The `thyroflow` command. Each command imports its flow when it runs, so that help is quick."""

from thyroflow.flows.cli import building, operating, running
from thyroflow.flows.cli.app import app

__all__ = ["building", "main", "operating", "running"]


def main() -> None:
    app(prog_name="thyroflow")
