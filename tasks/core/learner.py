"""The second seam: from the training patients' features to a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints, Labelled
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.options import Options

TOLERANCE = 1e-4
"""How far a stored model's risk may move between machines, or on being loaded."""


@dataclass(frozen=True)
class Risks:
    """Calibrated probabilities, one per case. NaN where the model does not cover a case."""

    risk: Floats
    compared: Mapping[str, Floats] = field(default_factory=dict)
    """Simpler models to compare against, such as "covariates alone"."""


@dataclass(frozen=True)
class OutOfFold:
    """Each training case's risk from a model that was made without its patient."""

    risks: Floats
    """(repeats, cases)"""
    folds: Ints
    """(repeats, cases): the fold that held each case out."""
    compared: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def risk(self) -> Floats:
        mean: Floats = self.risks.mean(axis=0)
        return mean


class Model(ABC):
    """What a learner made. A case's risk never depends on the other cases in the call."""

    kind: ClassVar[str]
    """The name under which it is stored; see `methods.catalogue`."""
    heavy: ClassVar[bool] = False
    """Whether predicting belongs on the workers."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns of `Dataset.table` that `predict` reads."""

    @abstractmethod
    def predict(self, data: Dataset) -> Risks: ...

    @abstractmethod
    def sample(self) -> Dataset:
        """Generated cases, the same on every call, whose risks are checked on loading."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write into an empty folder, with no pickle, patient ID or path."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...


@dataclass(frozen=True)
class Fit:
    model: Model
    out_of_fold: OutOfFold
    findings: object
    """What the learner found on the way, as data that `report.model_sections` draws."""


class Learner(Options):
    """Its fields are `[model]`."""

    learns: ClassVar[bool] = True
    """False where the model does not depend on the training patients."""

    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes the folds and every other random choice."""

    def added_columns(self) -> tuple[str, ...]:
        """Names that it needs in the table whether or not they are covariates."""
        return ()

    def groups_column(self) -> str | None:
        """The column that fills `Labelled.groups`."""
        return None

    @abstractmethod
    def fit(self, training: Labelled, executor: Executor) -> Fit:
        """The result depends on `seed`, and never on the number of workers."""
