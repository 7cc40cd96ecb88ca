"""What a command works with: a study in its home and, during a flow run, the services."""

from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from thyroflow.flows.orchestration.workers import Workers
from thyroflow.infra.home import Home
from thyroflow.infra.services import Services
from thyroflow.registry import models
from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger, StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.versions import VersionRecord, find_version
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study import file
from thyroflow.tasks.study.cohort import Cohort, read_cohort
from thyroflow.tasks.study.spec import Study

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
        self.ledger = Ledger(home)

    @classmethod
    def open(cls, source: StudySource, home: Location | None = None) -> Self:
        """For reading. A command that writes calls `register` first."""
        study = load_study(source)
        context = cls(open_home(home), study.name, Actor.of_process())
        context.study = study
        return context

    def register(self) -> Self:
        """Enter the study in the ledger. A copy of its file does not displace the original."""
        known = self.ledger.studies().get(self.name)
        if known is None or not known.exists():
            self.ledger.register(self.name, self.study.path)
        return self

    def with_cohort(self) -> Self:
        """Read the cohort now, so that a bad table is refused before any server starts."""
        _ = self.cohort
        return self

    @cached_property
    def study(self) -> Study:
        """Read on first use, so that a failure can be recorded even if the file is at fault."""
        study = load_study(self.ledger.studies()[self.name])
        if study.name != self.name:
            raise InputError(f"{study.path} now names the study {study.name}. Serve it again.")
        return study

    @cached_property
    def cohort(self) -> Cohort:
        return read_cohort(self.study)

    @cached_property
    def extractor(self) -> Extractor:
        """The study's, with the options resolved that depend on the cohort's columns."""
        return self.study.extractor.settled({name for c in self.cohort.cases for name in c.files})

    @property
    def synthetic(self) -> bool:
        """The name says so wherever it goes, MLflow and Prefect included."""
        return self.name.startswith("synthetic-")

    @property
    def page(self) -> Path:
        return self.home.path / "reports" / self.name / "index.html"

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
        return models.load(self.mlflow, self.name, number, version.mlflow_run, version.digest)
