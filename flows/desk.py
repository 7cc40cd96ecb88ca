"""A study with its home and ledger: all that a command has before it starts any server."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from thyroflow.infra.home import Home
from thyroflow.registry.ledger import Book, Ledger
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.study.spec import Study

Location = str | PathLike[str]
StudySource = Study | Location


def as_study(study: StudySource) -> Study:
    return study if isinstance(study, Study) else load_study(Path(study))


def open_home(home: Location | None) -> Home:
    return Home.open(None if home is None else Path(home))


@dataclass(frozen=True)
class Shelf:
    """What a home keeps under a study's name, which needs no readable study file."""

    home: Home
    ledger: Ledger
    name: str

    @property
    def synthetic(self) -> bool:
        """The name says so wherever it goes, MLflow and Prefect included."""
        return self.name.startswith("synthetic-")

    @property
    def page(self) -> Path:
        return self.home.reports / self.name / "index.html"

    def read(self) -> AbstractContextManager[Book]:
        return self.ledger.read(self.name)

    def write(self) -> AbstractContextManager[Book]:
        return self.ledger.write(self.name)


@dataclass(frozen=True)
class Desk(Shelf):
    study: Study

    @classmethod
    def open(cls, study: StudySource, home: Location | None) -> Self:
        study, opened = as_study(study), open_home(home)
        ledger = Ledger(opened)
        ledger.enrol(study.name, study.path)
        return cls(opened, ledger, study.name, study)
