"""The commands that move, end, restore and resume studies. None starts a server."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.results import Result
from thyroflow.flows.steps.alerting import send_alerts
from thyroflow.flows.steps.intake.folders import require_folders
from thyroflow.flows.steps.intake.outbox import hold, later_work
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance import backup
from thyroflow.infra.services import served
from thyroflow.registry.actor import Actor
from thyroflow.registry.alerts import AlertKind, close_alerts, set_alerts
from thyroflow.registry.folders import add_delivered_before
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.study_events import EventKind, StudyEvent, add_event, forgotten
from thyroflow.tasks.core.errors import InputError


class StudyChanged(Result):
    study: str
    study_file: Path
    notes: tuple[str, ...] = ()


class Restored(Result):
    path: Path
    backed_up: datetime
    held: tuple[str, ...]
    """The studies whose outbox shows later work."""
    notes: tuple[str, ...]


def move(study: StudySource, *, home: Location | None = None) -> StudyChanged:
    """Say that a study now lives in this file, and that its folders are where they should be."""
    context = _known(StudyContext.open(study, home))
    context.move()
    require_folders(context)
    return _changed(context, *_restart(context.home))


def retire(study: StudySource, *, reason: str = "", home: Location | None = None) -> StudyChanged:
    """End a study's runs and alerts, and keep its records. `study` is its file or its name."""
    opened = open_home(home)
    if isinstance(study, str | Path) and str(study) in Ledger(opened).studies():
        context = StudyContext(opened, str(study), Actor.of_process())
    else:
        context = _known(StudyContext.open(study, home))
    if context.retired:
        return _changed(context, "It was retired already.")
    with context.write() as tx:
        close_alerts(tx)
        add_event(tx, StudyEvent(kind=EventKind.RETIRED, reason=reason, user=context.actor.name))
    return _changed(context)


def resume(
    study: StudySource, *, version: int | None = None, home: Location | None = None
) -> StudyChanged:
    """Let the nights of a held or retired study go on.

    `version` confirms the champion, where the outbox's latest scores are by another.
    """
    context = _known(StudyContext.open(study, home))
    require_folders(context)
    notes = _restart(context.home) if context.retired else []
    if not (hold(context) or context.retired):
        return _changed(context, "It was neither held nor retired.")
    rows = [row for file in later_work(context) for row in file.rows()]
    champion = context.promotions().champion
    if version not in (None, champion):
        raise InputError(f"Version {version} is not the champion. Promote it, or roll back to it.")
    latest = next((row.version for row in reversed(rows) if row.risk is not None), champion)
    if version is None and champion not in (None, latest):
        raise InputError(
            f"The outbox's latest scores are by version {latest}, but this ledger's champion is "
            f"version {champion}. If that was withdrawn since the backup, run thyroflow rollback "
            f"first. To go on with it, add --version {champion}."
        )
    with context.write() as tx:
        gone = forgotten(tx)
        if cases := add_delivered_before(tx, (row for row in rows if row.patient_id not in gone)):
            notes.append(
                f"Cases that the outbox has already: {cases:,}. Each is scored into the ledger, "
                "and delivered again only if its row differs."
            )
        set_alerts(tx, AlertKind.HELD, {})
        add_event(tx, StudyEvent(kind=EventKind.RESUMED, user=context.actor.name))
    return _changed(context, *notes)


def restore(file: Location, *, home: Location | None = None) -> Restored:
    """Unpack a backup into an empty home, and hold the studies that have worked since."""
    restored, backed_up = backup.restore(Path(file), None if home is None else Path(home))
    held, notes = [], backup.kept_elsewhere(restored)
    # A ledger in PostgreSQL may be restored later, and every run looks at its outbox anyway.
    with suppress(ServiceError):
        for context in StudyContext.all(restored):
            name = context.name
            if not context.retired and (champion := context.promotions().champion):
                notes.append(f"{name}: the champion is version {champion}.")
                with suppress(InputError):
                    if why := hold(context):
                        held.append(name)
                        notes.append(f"{name}: {why}")
                        send_alerts(context)
    return Restored(path=restored.path, backed_up=backed_up, held=tuple(held), notes=tuple(notes))


def _known(context: StudyContext) -> StudyContext:
    if context.name not in context.ledger.studies():
        raise InputError(f"The home {context.home.path} has no study {context.name}.")
    return context


def _restart(home: Home) -> list[str]:
    return ["Start thyroflow serve again, with this file."] if served(home) else []


def _changed(context: StudyContext, *notes: str) -> StudyChanged:
    file = context.ledger.studies()[context.name]
    return StudyChanged(study=context.name, study_file=file, notes=notes)
