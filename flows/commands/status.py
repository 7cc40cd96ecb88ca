"""Each study's champion, last and next run, and open alerts. It starts no server."""

from datetime import datetime
from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.schedule import crons, is_overdue, next_time
from thyroflow.flows.results import Result
from thyroflow.flows.results.scores import Alert
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.infra.home import Home
from thyroflow.infra.services import served
from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger, StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory, challenger
from thyroflow.registry.runs import RunKind, last_run
from thyroflow.registry.versions import newest_version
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
    override: str | None
    auto_promote_paused: bool
    last_run: LastRun | None
    next_run: datetime
    last_retraining: LastRun | None
    next_retraining: datetime | None
    overdue: bool
    alerts: tuple[Alert, ...]
    page: Path | None
    serving: Interfaces | None


class HomeStatus(Result):
    home: Path
    studies: tuple[StudyStatus, ...]
    unreadable: tuple[str, ...]
    """For each study whose file has gone or cannot be read, why."""
    overdue: bool
    serving: Interfaces | None


def status(study: StudySource, *, home: Location | None = None) -> StudyStatus:
    """Show a study's champion, its last and next run, and its open alerts."""
    return _status(StudyContext.open(study, home))


def home_status(home: Location | None = None) -> HomeStatus:
    opened = open_home(home)
    studies, unreadable, stranded = [], [], False
    for name in Ledger(opened).studies():
        context = StudyContext(opened, name, Actor.of_process())
        with context.read() as tx:
            trained, champion = newest_version(tx), PromotionHistory.of(tx).champion
        try:
            studies.append(_status(context))
        except InputError as error:
            unreadable += [f"{name}: {error}"] if trained else []
            stranded |= champion is not None
    return HomeStatus(
        home=opened.path,
        studies=tuple(studies),
        unreadable=tuple(unreadable),
        overdue=stranded or any(study.overdue for study in studies),
        serving=interfaces(opened),
    )


def interfaces(home: Home) -> Interfaces | None:
    endpoints = served(home)
    if endpoints is None:
        return None
    return Interfaces(
        prefect=endpoints.prefect_url,
        mlflow=endpoints.mlflow_url,
        pages=endpoints.pages_url,
        username=endpoints.username,
        password_file=home.path / "password",
        own_mlflow=not home.settings.mlflow_url,
    )


def _status(context: StudyContext) -> StudyStatus:
    study = context.study
    following = {kind: next_time(study, kind, now()) for kind in crons(study)}
    with context.read() as tx:
        history = PromotionHistory.of(tx)
        return StudyStatus(
            study=context.name,
            study_file=study.path,
            champion=history.champion,
            challenger=challenger(tx),
            override=history.override_of(history.champion),
            auto_promote_paused=history.paused,
            last_run=_last(tx, RunKind.INBOX),
            next_run=following[RunKind.INBOX],
            last_retraining=_last(tx, RunKind.RETRAIN),
            next_retraining=following.get(RunKind.RETRAIN),
            overdue=any(is_overdue(tx, study, kind) for kind in following),
            alerts=listed_alerts(context),
            page=context.page if context.page.exists() else None,
            serving=interfaces(context.home),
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
