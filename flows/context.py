"""What a command works with: a study in its home and, during a flow run, the services."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from thyroflow.flows.failures import StatedError
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.pacs.named import NamedExaminations
from thyroflow.infra.home import Home
from thyroflow.infra.services import Services, served
from thyroflow.registry import models
from thyroflow.registry.actor import Actor
from thyroflow.registry.folders import set_mounts
from thyroflow.registry.ledger import Ledger, StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.study_events import EventKind, StudyEvent, add_event, forgotten, is_retired
from thyroflow.registry.versions import VersionRecord, find_version
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import DamagedError, InputError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study import file
from thyroflow.tasks.study.cohort import Cohort, read_cohort
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.table import Source

if TYPE_CHECKING:
    from mlflow import MlflowClient

Location = str | PathLike[str]
StudySource = Study | Location


def load_study(study: StudySource) -> Study:
    """Read and check a study file. A study that is loaded already is returned as it is."""
    return study if isinstance(study, Study) else file.load_study(Path(study))


def open_home(home: Location | None) -> Home:
    return Home.open(None if home is None else Path(home))


class StudyContext:
    """A study with its home and ledger. It needs no server."""

    def __init__(self, home: Home, name: str, actor: Actor) -> None:
        self.home, self.name, self.actor = home, name, actor

    @cached_property
    def ledger(self) -> Ledger:
        """Opened on first use, so that there is a context in which to report that it is dead."""
        return Ledger(self.home)

    @classmethod
    def open(cls, source: StudySource, home: Location | None = None) -> Self:
        """For reading. A command that writes calls `register` first."""
        study = load_study(source)
        context = cls(open_home(home), study.name, Actor.of_process())
        context.study = study
        return context

    @classmethod
    def all(cls, home: Home) -> list[Self]:
        """Every study that the home knows. Their files are read when they are needed."""
        return [cls(home, name, Actor.of_process()) for name in Ledger(home).studies()]

    def register(self) -> Self:
        """Enter the study in the ledger. Another file with its name is refused."""
        known, path = self.ledger.studies().get(self.name), self.study.path
        if known is None:
            self.ledger.register(self.name, path)
        elif known != path and not (known.exists() and known.samefile(path)):
            # Under `serve`, a file that has gone may only be on a share that is not mounted.
            if known.exists() or served(self.home):
                raise InputError(
                    f"This home knows the study {self.name} from {known}. Give this one another "
                    f"name or, if it is the same study, run thyroflow move {shlex.quote(str(path))}"
                )
            self.move()
        return self.require_active()

    def move(self) -> None:
        """From now on the study is this file, with its folders wherever they are found."""
        self.ledger.register(self.name, self.study.path)
        with self.write() as tx:
            set_mounts(tx, {})
            path = str(self.study.path)
            add_event(tx, StudyEvent(kind=EventKind.MOVED, subject=path, user=self.actor.name))

    @property
    def retired(self) -> bool:
        with self.read() as tx:
            return is_retired(tx)

    def require_active(self) -> Self:
        if self.retired:
            raise StatedError(f"{self.name} is retired. To take it up again, run thyroflow resume.")
        return self

    def require_champion(self) -> int:
        try:
            return self.promotions().require_champion()
        except InputError as error:
            raise StatedError(str(error)) from None

    def remembered(self, cases: Iterable[Case]) -> list[Case]:
        """Without the cases of the patients who were forgotten."""
        with self.read() as tx:
            gone = forgotten(tx)
        return [case for case in cases if case.patient_id not in gone]

    def with_cohort(self) -> Self:
        """Read the cohort now, so that a bad table is refused before any server starts."""
        _ = self.cohort
        return self

    @cached_property
    def study(self) -> Study:
        """Read on first use, so that a failure can be recorded even if the file is at fault."""
        try:
            study = load_study(self.ledger.studies()[self.name])
        except InputError as error:
            cure = "Mount its share or correct it; thyroflow status gives the details."
            raise StatedError(str(error), f"The study file cannot be read. {cure}") from None
        if study.name != self.name:
            cure = f"Serve it again, and run thyroflow retire {self.name}."
            raise StatedError(
                f"{study.path} now names the study {study.name}. {cure}",
                f"The study file now has another name. {cure}",
            )
        return study

    @cached_property
    def cohort(self) -> Cohort:
        return self._read_cohort(fetch=True)

    def cohort_at_hand(self) -> Cohort:
        """Without asking the PACS for the examinations that it names."""
        return self._read_cohort(fetch=False)

    def named(
        self, table: Source | None = None, *, fetch: bool = True
    ) -> Callable[[Columns], None]:
        """Fills in the files of the examinations that a table names; by default the cohort's."""
        path = self.study.cohort.table if table is None else table
        folder = path.parent if isinstance(path, Path) else Path.cwd()
        with self.read() as tx:
            gone = forgotten(tx)
        return NamedExaminations(self.home, self.study, folder, gone, table is None, fetch).fill

    def _read_cohort(self, *, fetch: bool) -> Cohort:
        cohort = read_cohort(self.study, self.named(fetch=fetch))
        cases = tuple(self.remembered(cohort.cases))
        gone = len(cohort.cases) - len(cases)
        notes = [f"Rows left out because their patients were forgotten: {gone:,}."] * bool(gone)
        return replace(cohort, cases=cases, notes=(*cohort.notes, *notes))

    @cached_property
    def extractor(self) -> Extractor:
        """The study's, with the options resolved that depend on the cohort's columns."""
        return self.study.extractor.settled(
            Counter(name for c in self.cohort.cases for name in c.files)
        )

    @property
    def synthetic(self) -> bool:
        """The name says so wherever it goes, MLflow and Prefect included."""
        return self.name.startswith("synthetic-")

    @property
    def page(self) -> str | None:
        """The study in the console, while `serve` runs."""
        endpoints = served(self.home)
        return f"{endpoints.console_url}/studies/{self.name}" if endpoints else None

    def read(self) -> AbstractContextManager[StudyTransaction]:
        return self.ledger.read(self.name)

    def write(self) -> AbstractContextManager[StudyTransaction]:
        return self.ledger.write(self.name)

    def promotions(self) -> PromotionHistory:
        with self.read() as tx:
            return PromotionHistory.of(tx)

    def version(self, number: int | None) -> VersionRecord:
        """That version, or by default the newest."""
        with self.read() as tx:
            return find_version(tx, number)


class RunContext(StudyContext):
    """A study during one flow run. MLflow and Dask are reached when they are first needed."""

    def __init__(self, context: StudyContext, services: Services, cleanup: ExitStack) -> None:
        vars(self).update(vars(context))
        self.services, self.cleanup, self.started = services, cleanup, now()
        self.workers = Workers(self.home, services.cluster)
        self.urgent_workers = Workers(self.home, services.cluster, urgent=True)

    @cached_property
    def mlflow(self) -> "MlflowClient":
        return self.cleanup.enter_context(self.services.mlflow())

    def load_scorer(self, number: int) -> Scorer:
        version = self.version(number)
        if folder := self.services.stored_model(self.name, number, version.mlflow_run):
            # The server gives the reason for any refusal.
            with suppress(DamagedError):
                return Scorer.load(folder / "data/scorer", version.digest)
        return models.load(self.mlflow, self.name, number, version.mlflow_run, version.digest)
