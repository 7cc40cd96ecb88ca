"""The `thyroflow` command. Each command imports its flow when it runs, so that help is quick."""

import gc

from thyroflow.flows.cli import building, evidence, examinations, operating, running, users
from thyroflow.flows.cli.app import app

__all__ = ["building", "evidence", "examinations", "main", "operating", "running", "users"]


def main() -> None:
    # Imports make millions of lasting objects, and by default the collector walks them many times.
    gc.set_threshold(100_000)
    app(prog_name="thyroflow")
