"""The commands that make, judge, promote and withdraw versions.

Each refuses what it can before it starts the servers, and then calls its flow.
"""

from pathlib import PurePath

from thyroflow.flows.commands.equation import add_equation, why_as_written
from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import (
    Promoted,
    Retrained,
    RolledBack,
    SetAside,
    ValidationResult,
)
from thyroflow.flows.runs import start_run, unattended
from thyroflow.flows.steps.cohort import lacks_cohort
from thyroflow.flows.steps.intake.sending import send_reports
from thyroflow.flows.steps.monitoring import record_failures, refresh_monitoring
from thyroflow.flows.steps.tables import Cases, as_source
from thyroflow.infra.errors import ServiceError
from thyroflow.registry import standing
from thyroflow.registry.actor import Actor
from thyroflow.registry.promotion import challenger, roll_back
from thyroflow.registry.runs import RunKind
from thyroflow.tasks.core.errors import InputError


def train(
    study: StudySource, *, promote: bool = False, home: Location | None = None
) -> ValidationResult:
    """Fit a new version and gate it on the hold-out. With `promote`, a pass makes it champion."""
    context = StudyContext.open(study, home).register()
    if why := why_as_written(context):
        return add_equation(context, why)
    with start_run(context.with_cohort(), "mlflow", "dask"):
        from thyroflow.flows.train import train

        return train(context.name, promote)


def retrain(study: StudySource, *, home: Location | None = None) -> Retrained:
    """Do what scheduled retraining does: train if anything has changed, and perhaps promote."""
    context = unattended(study, home, RunKind.RETRAIN)
    with (
        record_failures(context, RunKind.RETRAIN),
        start_run(context if lacks_cohort(context) else context.with_cohort(), "mlflow"),
    ):
        from thyroflow.flows.retrain import retrain

        return Retrained.model_validate(retrain(context.name))


def validate(
    study: StudySource,
    cases: Cases,
    *,
    version: int | None = None,
    separate_ids: bool = False,
    home: Location | None = None,
) -> ValidationResult:
    """Gate a version, by default the newest, on another cohort.

    `separate_ids` is for a site that numbers its patients on its own.
    """
    context = StudyContext.open(study, home)
    number = context.version(version).number
    with start_run(context, "mlflow"):
        from thyroflow.flows.validate import validate

        return validate(context.name, number, Private(as_source(cases)), separate_ids)


def promote(
    study: StudySource,
    *,
    version: int | None = None,
    override: str | None = None,
    reason: str | None = None,
    actor: Actor | None = None,
    home: Location | None = None,
) -> Promoted:
    """Make a version, by default the newest, the champion.

    `override` is a reason for promoting against the gate, and is kept with the version.
    `reason` is a remark on a promotion that needs none. `actor` is by default the system's user.
    """
    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is kept with the version.")
    context = StudyContext.open(study, home)
    context.actor = actor or context.actor
    number = context.version(version).number
    context.promotions().refuse_withdrawn(number)
    with start_run(context, "mlflow"):
        from thyroflow.flows.promote import promote

        return promote(context.name, number, Private(override), Private(reason))


def set_aside(
    study: StudySource,
    cohort: str,
    reason: str,
    *,
    actor: Actor | None = None,
    home: Location | None = None,
) -> SetAside:
    """Stop holding a failed validation against any version.

    `cohort` is the table that was validated on, or the cohort's code in `history`.
    """
    if not reason.strip():
        raise InputError("--reason cannot be empty: it is kept in the study's history.")
    context = StudyContext.open(study, home)
    context.version(None)
    with context.write() as tx:
        failure = standing.set_aside(tx, PurePath(cohort).name, actor or context.actor, reason)
        ready = challenger(tx)
    refresh_monitoring(context)
    return SetAside(
        study=context.name, cohort=failure.cohort[:8], table=failure.table_name, challenger=ready
    )


def rollback(
    study: StudySource,
    reason: str,
    *,
    version: int | None = None,
    actor: Actor | None = None,
    home: Location | None = None,
) -> RolledBack:
    """Withdraw the champion for good, and return to the one before.

    With `version`, nothing is withdrawn unless that is the champion.
    """
    if not reason.strip():
        raise InputError("--reason cannot be empty: it is kept in the study's history.")
    open_home(home).use_reserve()
    context = StudyContext.open(study, home)
    context.actor = actor or context.actor
    withdrawn, notes = version or context.promotions().require_champion(), []
    # The ledger comes first, so that a harmful model can be stopped while a server is down.
    with context.write() as tx:
        champion = roll_back(tx, withdrawn, context.actor, reason)
    notes += send_reports(context).notes
    try:
        with start_run(context, "mlflow"):
            from thyroflow.flows.rollback import rollback

            rollback(context.name, withdrawn)
    except ServiceError as error:
        refresh_monitoring(context)
        notes.append(f"MLflow's alias will follow at the next command. {error}")
    return RolledBack(
        study=context.name, withdrawn=withdrawn, champion=champion, notes=tuple(notes)
    )
