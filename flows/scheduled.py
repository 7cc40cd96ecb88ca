"""The flows that Prefect's deployments start. All that Prefect knows is the study's name."""

from collections.abc import Callable

from filelock import FileLock, Timeout
from prefect import flow

from thyroflow.flows.retrain import retrain
from thyroflow.flows.score_inbox import score_inbox
from thyroflow.flows.stages import hiding_errors
from thyroflow.flows.steps.unattended import unattended
from thyroflow.infra.home import Home
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.runs import Kind
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.study.spec import Study


@flow(name="score", flow_run_name="score {study}")
def scheduled_score(study: str) -> None:
    """Score the new cases in the study's inbox with its champion."""
    hiding_errors(lambda: _run(study, Kind.INBOX, score_inbox))


@flow(name="retrain", flow_run_name="retrain {study}")
def scheduled_retrain(study: str) -> None:
    """Train a new version if the cohort or the outcomes have changed."""
    hiding_errors(lambda: _run(study, Kind.RETRAIN, retrain))


def _run(name: str, kind: Kind, work: Callable[[Study], object]) -> None:
    home = Home.open()
    with unattended(home, name, kind):
        study = load_study(Ledger(home).studies()[name])
        if study.name != name:
            raise InputError(f"{study.path} now names the study {study.name}. Restart serve.")
    # A run that is still going covers for this one. The kernel frees the lock of a killed run.
    lock = FileLock(home.folder("locks") / f"{name}.{kind}", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        return
    try:
        work(study)
    finally:
        lock.release()
