"""All that a version needs to go from a case to its output row."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import Model, Risks
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.methods import method_named
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.scoring.coverage import Coverage, mostly_empty
from thyroflow.tasks.scoring.feature_table import Measured, dataset
from thyroflow.tasks.scoring.score import Score, Status
from thyroflow.tasks.tables.schema import TableSchema

FORMAT = 1
TOLERANCE = 1e-4
"""How far a risk may move between machines, or after saving and loading."""

Predict = Callable[[Model, Dataset], Risks]


class ModelManifest(BaseModel):
    """A version's settings with every default resolved. It names no patient and no path."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    method: str
    extractor: dict[str, Any]
    layout: TableSchema
    """Reads the cohort, with all the covariates that the learner could choose from."""
    features: tuple[str, ...]
    thresholds: Thresholds
    profile: Profile
    parameters: int
    """The candidate predictors, for judging the sample size."""
    sample_risks: tuple[float | None, ...]


@dataclass(frozen=True)
class Scored:
    scores: Sequence[Score]
    risks: Risks
    """For every case, before abstention; NaN where it was rejected."""


@dataclass(frozen=True)
class Scorer:
    manifest: ModelManifest
    model: Model

    @cached_property
    def extractor(self) -> Extractor:
        return method_named(self.manifest.method).extractor.model_validate(self.manifest.extractor)

    @cached_property
    def layout(self) -> TableSchema:
        """Reads a table for scoring, which needs only the columns that the model reads."""
        return self.manifest.layout.for_scoring(self.model.inputs)

    @cached_property
    def coverage(self) -> Coverage:
        extracted = set(self.manifest.features)
        return Coverage(
            self.manifest.profile,
            covariates=[name for name in self.model.inputs if name not in extracted],
            features=[name for name in self.model.inputs if name in extracted],
        )

    def dataset(self, cases: Sequence[Measured]) -> Dataset:
        """With every covariate that was read, since a model to compare against may need more."""
        layout = self.manifest.layout.for_scoring({*self.model.inputs, *cases[0].case.values})
        return dataset(cases, layout, self.coverage.features)

    def score(self, cases: Sequence[Measured], predict: Predict | None = None) -> Scored:
        """`predict` stands in for the model's own, to run it on workers."""
        problems = [
            case.problem or mostly_empty(case.case.values, self.coverage.covariates)
            for case in cases
        ]
        usable = [row for row, problem in enumerate(problems) if problem is None]
        found = Risks(np.empty(0))
        if usable:
            data = self.dataset([cases[row] for row in usable])
            found = predict(self.model, data) if predict else self.model.predict(data)

        def spread(values: Floats) -> Floats:
            whole = np.full(len(cases), np.nan)
            whole[usable] = values
            return whole

        risks = Risks(spread(found.risk), {k: spread(v) for k, v in found.compared.items()})
        rows = zip(cases, problems, risks.risk.tolist(), strict=True)
        return Scored([self._row(*row) for row in rows], risks)

    def _row(self, measured: Measured, problem: str | None, risk: float) -> Score:
        case, features = measured.case, measured.features

        def without_risk(status: Status, reason: str) -> Score:
            return Score(case.case_id, case.patient_id, status, reason)

        if case.ineligible and not case.problem:
            return without_risk(Status.ABSTAINED, case.ineligible)
        if problem:
            return without_risk(Status.REJECTED, problem)
        thresholds = self.manifest.thresholds.of(case.stratum)
        if thresholds is None:
            return without_risk(Status.ABSTAINED, self.manifest.thresholds.why_not(case.stratum))
        if reason := self.coverage.why_not(case.values, features.values):
            return without_risk(Status.ABSTAINED, reason)
        empty = self.coverage.empty(case.values, features.values)
        if math.isnan(risk):
            why = f"without {empty}" if empty else "for such a case"
            return without_risk(Status.ABSTAINED, f"The model gives no risk {why}.")
        notes = [f"Imputed from the training patients: {empty}."] if empty else []
        notes += features.notes
        return Score(
            case.case_id, case.patient_id, Status.SCORED, " ".join(notes), risk, thresholds
        )

    def save(self, folder: Path) -> str:
        """Write into a new folder and return its digest."""
        (folder / "model").mkdir(parents=True)
        save_model(self.model, folder / "model")
        (folder / "recipe.json").write_text(self.manifest.model_dump_json(), encoding="utf-8")
        digest = _digest(folder)
        (folder / "digest").write_text(digest)
        return digest

    @classmethod
    def load(cls, folder: Path, digest: str | None = None) -> Self:
        """Check the files against `digest`, by default their own, and replay the sample."""
        if _digest(folder) != (digest or (folder / "digest").read_text()):
            raise DamagedError("its files were altered")
        manifest = ModelManifest.model_validate_json((folder / "recipe.json").read_bytes())
        if manifest.format > FORMAT:
            raise DamagedError("a newer thyroflow saved it")
        scorer = cls(manifest, load_model(folder / "model"))
        if not scorer.sample_error <= TOLERANCE:
            raise DamagedError("it no longer gives its sample cases the risks that were saved")
        return scorer

    @cached_property
    def sample_error(self) -> float:
        saved = np.array(self.manifest.sample_risks, dtype=float)
        return largest_change(saved, self.model.predict(self.model.sample()).risk)


def largest_change(before: Floats, after: Floats) -> float:
    """NaN where a risk has appeared or vanished."""
    either = ~(np.isnan(before) & np.isnan(after))
    return float(np.abs(before - after)[either].max(initial=0))


def _digest(folder: Path) -> str:
    files = {
        path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()
    }
    whole = hashlib.sha256()
    for name in sorted(files.keys() - {"digest"}):
        with files[name].open("rb") as file:
            whole.update(f"{name}\0".encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
