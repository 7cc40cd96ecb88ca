"""Withdraw the champion and return to the one before."""

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import RolledBack
from thyroflow.flows.session import run_flow
from thyroflow.flows.steps.review import review
from thyroflow.infra.errors import ServiceError
from thyroflow.registry.promotion import Reign, roll_back
from thyroflow.tasks.core.errors import InputError


def rollback(study: StudySource, reason: str, *, home: Location | None = None) -> RolledBack:
    if not reason.strip():
        raise InputError("--reason cannot be empty: it is kept in the study's history.")
    desk = Desk.open(study, home)
    with desk.read() as book:
        withdrawn = Reign.of(book).require_champion(desk.name)
    # The ledger comes first, so that a harmful model can be stopped while a server is down.
    with desk.write() as book:
        champion = roll_back(book, withdrawn, reason)
    review(desk)
    notes = []
    try:
        run_flow("rollback", desk, lambda session: None)
    except ServiceError as error:
        notes.append(f"MLflow's alias will follow at the next command. {error}")
    return RolledBack(study=desk.name, withdrawn=withdrawn, champion=champion, notes=tuple(notes))
