"""What the screens and the API both ask of the commands, cut down to what a role may see."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import HTTPException, Path

from thyroflow.flows.commands import versions
from thyroflow.flows.commands.history import History, history
from thyroflow.flows.commands.status import LastRun, StudyStatus, status
from thyroflow.flows.console.access import Visitor
from thyroflow.flows.console.notices import Notice, notices, unreadable
from thyroflow.flows.context import StudyContext
from thyroflow.flows.results import Result
from thyroflow.flows.results.versions import Promoted, RolledBack
from thyroflow.infra.services import served
from thyroflow.registry.audit import Action, record_action
from thyroflow.tasks.core.errors import InputError

LARGEST_NUMBER = 2**31 - 1
Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
TEXT = r"^[^\x00]*$"
"""PostgreSQL cannot store a NUL."""


class StudyState(Result):
    study: str
    notices: tuple[Notice, ...]
    """Worst first, so the first is the study's state."""
    champion: int | None
    challenger: int | None = None
    last_run: LastRun | None = None
    next_run: datetime | None = None
    """None while nothing will be scored."""
    last_retraining: LastRun | None = None
    next_retraining: datetime | None = None


@dataclass(frozen=True)
class Links:
    """Where a browser reaches Prefect and MLflow."""

    prefect: str | None
    mlflow: str | None

    @classmethod
    def of(cls, visitor: Visitor) -> "Links":
        home = visitor.console.home
        endpoints, settings = served(home), home.settings
        prefect = settings.prefect_link or (endpoints.prefect_url if endpoints else None)
        # Prefect's older interface, at the root, loses a link whose visitor has yet to sign in.
        return cls(
            f"{prefect}/v2" if prefect and not settings.prefect_api_key else prefect,
            settings.mlflow_link or (endpoints.mlflow_url if endpoints else None),
        )


def study_state(visitor: Visitor, context: StudyContext) -> StudyState:
    try:
        found = status(context.study, home=context.home.path)
    except InputError as error:
        notice = unreadable(str(error) if visitor.sees_patients else None)
        return StudyState(
            study=context.name, notices=(notice,), champion=context.promotions().champion
        )
    return StudyState(
        study=context.name,
        notices=tuple(notices(found, sends_alerts=bool(context.home.settings.alert_urls))),
        champion=found.champion,
        challenger=found.challenger,
        last_run=_run_for(visitor, found.last_run),
        next_run=found.next_run if _scheduled(found) and found.champion else None,
        last_retraining=_run_for(visitor, found.last_retraining),
        next_retraining=found.next_retraining if _scheduled(found) else None,
    )


def study_history(visitor: Visitor, context: StudyContext) -> History:
    """Typed reasons and the names of tables may name patients."""
    found = history(context.study, home=context.home.path)
    if visitor.sees_patients:
        return found
    overridden = {"override": "It was promoted against the gate."}
    return found.model_copy(
        update={
            "versions": tuple(
                v.model_copy(update=overridden) if v.override else v for v in found.versions
            ),
            "events": tuple(
                event.model_copy(update={"reason": None, "cases": None}) for event in found.events
            ),
        }
    )


def require_version(context: StudyContext, number: int) -> None:
    try:
        context.version(number)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def promote(context: StudyContext, number: int, reason: str, override: bool) -> Promoted:
    if not reason.strip():
        raise InputError("Give a reason. It is kept in the study's history.")
    before = context.promotions().champion
    result = versions.promote(
        context.study,
        version=number,
        reason=reason,
        override=reason if override else None,
        actor=context.actor,
        home=context.home.path,
    )
    if result.awaiting_approval or (result.promoted and before != number):
        _record(context, Action.PROMOTED if result.promoted else Action.APPROVED, number)
    return result


def roll_back(context: StudyContext, number: int, reason: str) -> RolledBack:
    if not reason.strip():
        raise InputError("Give a reason. It is kept in the study's history.")
    result = versions.rollback(
        context.study, reason, version=number, actor=context.actor, home=context.home.path
    )
    _record(context, Action.ROLLED_BACK, number)
    return result


def _record(context: StudyContext, action: Action, number: int) -> None:
    record_action(context.ledger, context.actor, action, f"version {number}", study=context.name)


def _scheduled(found: StudyStatus) -> bool:
    return not (found.paused or found.retired or found.held)


def _run_for(visitor: Visitor, run: LastRun | None) -> LastRun | None:
    """Errors name files, whose names may be patients'."""
    if run is None or visitor.sees_patients:
        return run
    return run.model_copy(
        update={"error": run.error and "A reviewer can see the cause.", "broken_tables": ()}
    )
