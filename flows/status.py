"""Each study's champion, last and next run, and open alerts. It starts no server."""

from datetime import datetime
from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource, open_home
from thyroflow.flows.results import Alert, Result
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.timetable import crons, is_overdue, next_time
from thyroflow.infra.home import Home
from thyroflow.infra.services import served
from thyroflow.registry import schema
from thyroflow.registry.ledger import Book, Ledger
from thyroflow.registry.promotion import Reign, challenger
from thyroflow.registry.runs import Kind, last_run
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.study.file import load_study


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
    return _status(Desk.open(study, home))


def home_status(home: Location | None = None) -> HomeStatus:
    opened = open_home(home)
    ledger = Ledger(opened)
    studies, unreadable, stranded = [], [], False
    for name, path in ledger.studies().items():
        with ledger.read(name) as book:
            trained, champion = book.last(schema.versions), Reign.of(book).champion
        try:
            study = load_study(path)
            if study.name != name:
                raise InputError(f"{path} now names the study {study.name}.")
            studies.append(_status(Desk(opened, ledger, study.name, study)))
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


def _status(desk: Desk) -> StudyStatus:
    study = desk.study
    following = {kind: next_time(study, kind, schema.now()) for kind in crons(study)}
    with desk.read() as book:
        reign = Reign.of(book)
        return StudyStatus(
            study=desk.name,
            study_file=study.path,
            champion=reign.champion,
            challenger=challenger(book),
            override=reign.override_of(reign.champion),
            auto_promote_paused=reign.paused,
            last_run=_last(book, Kind.INBOX),
            next_run=following[Kind.INBOX],
            last_retraining=_last(book, Kind.RETRAIN),
            next_retraining=following.get(Kind.RETRAIN),
            overdue=any(is_overdue(book, study, kind) for kind in following),
            alerts=listed_alerts(book),
            page=desk.page if desk.page.exists() else None,
            serving=interfaces(desk.home),
        )


def _last(book: Book, kind: Kind) -> LastRun | None:
    run = last_run(book, kind)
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
