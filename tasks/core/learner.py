"""The second seam: from the training patients' features to a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from thyroflow.tasks.core.dataset import Bools, Dataset, Floats, Ints, Labelled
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
    rad_score: Floats | None = None
    embedding: Floats | None = None
    """(cases, channels): what a network sees in each case."""
    patches: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    """By modality, the risks of each case's patches."""
    lost: Bools | None = None
    """Whether each case crashed, hung or exhausted its worker."""

    @classmethod
    def joined(cls, cases: int, parts: Iterable[tuple[Ints, Self]]) -> Self:
        """From the risks of some rows each. A row that no part has is blank."""
        parts = list(parts)

        def whole(pieces: Iterable[Floats | None]) -> Floats | None:
            found = None
            for (rows, _), piece in zip(parts, pieces, strict=True):
                if piece is not None:
                    found = np.full((cases, *piece.shape[1:]), np.nan) if found is None else found
                    found[rows] = piece
            return found

        risk, lost = np.full(cases, np.nan), np.zeros(cases, dtype=bool)
        compared: dict[str, Floats] = {}
        patches: dict[str, list[Floats]] = {}
        for rows, part in parts:
            risk[rows], lost[rows] = part.risk, False if part.lost is None else part.lost
            for name, values in part.compared.items():
                if name not in compared:
                    compared[name] = np.full(cases, np.nan)
                compared[name][rows] = values
            for modality, by_case in part.patches.items():
                if modality not in patches:
                    patches[modality] = [np.empty(0)] * cases
                for row, values in zip(rows, by_case, strict=True):
                    patches[modality][row] = values
        rad_score, embedding = (
            whole(part.rad_score for _, part in parts),
            whole(part.embedding for _, part in parts),
        )
        return cls(risk, compared, rad_score, embedding, patches, lost)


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

    def embed(self, data: Dataset) -> Floats | None:
        """The `embedding` that `predict` gives, for less work."""
        return None

    def rare_categories(self, stratum: str | None) -> Mapping[str, tuple[str, ...]]:
        """By column, those that too few training patients had to learn their risk."""
        return {}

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
