"""A model of its own for each stratum."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import SerializeAsAny

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner, Model, OutOfFold, Risks
from thyroflow.tasks.evaluation.auc import patients_by_outcome
from thyroflow.tasks.learners.folds import MIN_PATIENTS
from thyroflow.tasks.methods.catalogue import load_model, save_model


@dataclass(frozen=True, eq=False)
class StratumModels(Model):
    """A case of a stratum without a model gets no risk."""

    kind: ClassVar[str] = "per-stratum"

    models: Mapping[str, Model]

    @property
    def heavy(self) -> bool:  # type: ignore[override]
        return any(model.heavy for model in self.models.values())

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for model in self.models.values() for c in model.inputs))

    def predict(self, data: Dataset) -> Risks:
        parts = ((rows, model.predict(data.take(rows))) for _, model, rows in self.present(data))
        return Risks.joined(len(data), parts)

    def embed(self, data: Dataset) -> Floats | None:
        parts = (
            (rows, Risks(np.zeros(len(rows)), embedding=model.embed(data.take(rows))))
            for _, model, rows in self.present(data)
        )
        return Risks.joined(len(data), parts).embedding

    def rare_categories(self, stratum: str | None) -> Mapping[str, tuple[str, ...]]:
        model = self.models.get(stratum or "")
        return model.rare_categories(stratum) if model else {}

    def present(self, data: Dataset) -> Iterator[tuple[str, Model, Ints]]:
        """Each stratum that has a model and some of these cases, with their rows."""
        for stratum, model in self.models.items():
            if len(rows := np.flatnonzero(data.strata == stratum)):
                yield stratum, model, rows

    def sample(self) -> Dataset:
        samples = [model.sample() for model in self.models.values()]
        return Dataset(
            pd.concat([sample.table for sample in samples], ignore_index=True),
            covariates=self.inputs,
            arrays=tuple(case for sample in samples for case in sample.arrays or ()) or None,
            strata=np.repeat(list(self.models), [len(sample) for sample in samples]),
        )

    def save(self, folder: Path) -> None:
        (folder / "strata.json").write_text(json.dumps(list(self.models)), encoding="utf-8")
        for number, model in enumerate(self.models.values()):
            save_model(model, folder / f"stratum-{number}")

    @classmethod
    def load(cls, folder: Path) -> Self:
        strata = json.loads((folder / "strata.json").read_text(encoding="utf-8"))
        return cls({name: load_model(folder / f"stratum-{n}") for n, name in enumerate(strata)})


@dataclass(frozen=True)
class StratumFindings:
    patients: Mapping[str, tuple[int, int]]
    """(positive, negative) in every stratum."""
    fits: Mapping[str, Fit]


class PerStratum(Learner):
    per_stratum: SerializeAsAny[Learner]
    """What is fitted in each stratum."""

    def added_columns(self) -> tuple[str, ...]:
        return self.per_stratum.added_columns()

    def groups_column(self) -> str | None:
        return self.per_stratum.groups_column()

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        strata = training.data.strata
        if strata is None:
            raise InputError("per_stratum under [model] needs strata. Set strata under [cohort].")
        rows = {str(name): np.flatnonzero(strata == name) for name in np.unique(strata) if name}
        counts = {
            name: patients_by_outcome(training.outcome[own], training.patients[own])
            for name, own in rows.items()
        }
        fits = {
            name: self._fit_one(name, training.take(rows[name]), executor)
            for name in rows
            if min(counts[name]) >= MIN_PATIENTS
        }
        if not fits:
            found = "; ".join(f"{name} has {a} and {b}" for name, (a, b) in counts.items())
            raise InputError(
                f"No stratum has the {MIN_PATIENTS} training patients of each outcome that a model "
                f"needs ({found}). Use fewer strata, or take per_stratum out of [model]."
            )
        model = StratumModels({name: fit.model for name, fit in fits.items()})
        parts = [(rows[name], fit.out_of_fold) for name, fit in fits.items()]
        return Fit(model, _joined(parts, len(training)), StratumFindings(counts, fits))

    def _fit_one(self, stratum: str, training: Labelled, executor: Executor) -> Fit:
        try:
            return self.per_stratum.fit(training, executor)
        except InputError as error:
            raise InputError(f"In stratum {stratum}: {error}") from None


def _joined(parts: Sequence[tuple[Ints, OutOfFold]], cases: int) -> OutOfFold:
    repeats = max(len(own.risks) for _, own in parts)
    risks, folds = np.full((repeats, cases), np.nan), np.zeros((repeats, cases), dtype=np.int64)
    compared: dict[str, Floats] = {}
    for rows, own in parts:
        # A stratum may have chosen a candidate with fewer repeats, which then go round again.
        again = np.arange(repeats) % len(own.risks)
        risks[:, rows], folds[:, rows] = own.risks[again], own.folds[again]
        for name, values in own.compared.items():
            compared.setdefault(name, np.full(cases, np.nan))[rows] = values
    return OutOfFold(risks, folds, compared)
