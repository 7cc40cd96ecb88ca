"""Each study's champion, last and next run, and open alerts. It starts no server."""

from datetime import datetime
from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.schedule import crons, is_overdue, next_time
from thyroflow.flows.results import Result
from thyroflow.flows.results.scores import Alert
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.health import problems
from thyroflow.infra.home import MARKER, Home
from thyroflow.infra.services import served
from thyroflow.infra.storage import default_home
from thyroflow.registry.alerts import AlertKind
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, last_run
from thyroflow.registry.study_events import is_retired
from thyroflow.registry.versions import all_versions, find_version, loosened_for, newest_version
from thyroflow.tasks.core.errors import InputError


class Interfaces(Result):
    prefect: str | None
    mlflow: str | None
    pages: str | None
    username: str
    password_file: Path
    own_mlflow: bool
    """False for a team's server, which has accounts of its own."""


class LastRun(Result):
    at: datetime
    version: int | None
    scored: int
    rejected: int
    abstained: int
    error: str | None
    broken_tables: tuple[str, ...]


class StudyStatus(Result):
    study: str
    study_file: Path
    champion: int | None
    challenger: int | None
    versions: int
    override: str | None
    loosened: str | None
    auto_promote_paused: bool
    last_run: LastRun | None
    next_run: datetime
    last_retraining: LastRun | None
    next_retraining: datetime | None
    overdue: bool
    paused: bool
    held: bool
    retired: bool
    problems: tuple[str, ...]
    """What `--check` fails on."""
    notes: tuple[str, ...]
    alerts: tuple[Alert, ...]
    page: str | None
    console_url: str | None
    serving: Interfaces | None


class HomeStatus(Result):
    home: Path
    studies: tuple[StudyStatus, ...]
    unreadable: tuple[str, ...]
    """For each study whose file has gone or cannot be read, why."""
    overdue: bool
    problems: tuple[str, ...]
    console_url: str | None
    serving: Interfaces | None


def status(study: StudySource, *, home: Location | None = None) -> StudyStatus:
    """Show a study's champion, its last and next run, and its open alerts."""
    return _status(StudyContext.open(study, home))


def home_status(home: Location | None = None) -> HomeStatus:
    path = Path(home or default_home()).expanduser().resolve()
    # A mistyped home is not made, or it would look like a new one from then on.
    opened = open_home(home) if (path / MARKER).exists() else None
    studies, unreadable, stranded = [], [], False
    found: list[str] = []
    for context in StudyContext.all(opened) if opened else ():
        try:
            studies.append(_status(context))
            found += studies[-1].problems
        except InputError as error:
            with context.read() as tx:
                shown = newest_version(tx) and not is_retired(tx)
            unreadable += [f"{context.name}: {error}"] if shown else []
            found += (own := problems(context))
            stranded |= bool(own)
    if not (found or any(study.champion for study in studies)):
        found.append(f"The home {path} has no study with a champion. Check THYROFLOW_HOME.")
    serving = interfaces(opened) if opened else None
    return HomeStatus(
        home=path,
        studies=tuple(studies),
        unreadable=tuple(unreadable),
        overdue=stranded or any(study.overdue for study in studies),
        problems=tuple(found),
        console_url=serving.pages if serving else None,
        serving=serving,
    )


def interfaces(home: Home) -> Interfaces | None:
    endpoints = served(home)
    if endpoints is None:
        return None
    return Interfaces(
        prefect=endpoints.prefect_url,
        mlflow=endpoints.mlflow_url,
        pages=endpoints.console_url,
        username=endpoints.username,
        password_file=home.path / "password",
        own_mlflow=not home.settings.mlflow_url,
    )


def _status(context: StudyContext) -> StudyStatus:
    study = context.study
    alerts, serving = listed_alerts(context), interfaces(context.home)
    following = {kind: next_time(study, kind, now()) for kind in crons(study)}
    with context.read() as tx:
        history = PromotionHistory.of(tx)
        return StudyStatus(
            study=context.name,
            study_file=study.path,
            champion=history.champion,
            challenger=challenger(tx),
            versions=len(all_versions(tx)),
            override=history.override_of(history.champion),
            loosened=loosened_for(tx, history.champion),
            auto_promote_paused=history.paused,
            last_run=_last(tx, RunKind.INBOX),
            next_run=following[RunKind.INBOX],
            last_retraining=_last(tx, RunKind.RETRAIN),
            next_retraining=following.get(RunKind.RETRAIN),
            overdue=any(is_overdue(tx, study, kind) for kind in following),
            paused=any(alert.kind == AlertKind.PAUSED for alert in alerts),
            held=any(alert.kind == AlertKind.HELD for alert in alerts),
            retired=context.retired,
            problems=tuple(problems(context)),
            notes=_notes(tx, history.champion),
            alerts=alerts,
            page=context.page,
            console_url=serving.pages if serving else None,
            serving=serving,
        )


def _notes(tx: StudyTransaction, champion: int | None) -> tuple[str, ...]:
    if champion is None or find_version(tx, champion).has_applicability:
        return ()
    return (
        f"Version {champion} was trained before thyroflow checked applicability, so it also scores "
        "images and patients unlike any that it was trained on. Run thyroflow train.",
    )


def _last(tx: StudyTransaction, kind: RunKind) -> LastRun | None:
    run = last_run(tx, kind)
    if run is None:
        return None
    return LastRun(
        at=run.at,
        version=run.version,
        scored=run.scored,
        rejected=run.rejected,
        abstained=run.abstained,
        error=run.error,
        broken_tables=tuple(problem for _, problem in run.problems),
    )
