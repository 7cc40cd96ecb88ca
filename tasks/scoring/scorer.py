"""All that a version needs to go from a case to its output row."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.errors import DamagedError, ReasonCode
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import TOLERANCE, Model, Risks
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.methods import method_named
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.scoring.coverage import Coverage, reject_mostly_empty
from thyroflow.tasks.scoring.feature_table import dataset
from thyroflow.tasks.scoring.score import Score, Status
from thyroflow.tasks.tables.schema import TableSchema

FORMAT = 1

Predict = Callable[[Model, Dataset], Risks]


class ModelManifest(BaseModel):
    """A version's settings with every default resolved. It names no patient and no path."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT
    method: str
    extractor: dict[str, Any]
    extractor_revision: int = 1
    table_schema: TableSchema = Field(alias="layout")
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
    def schema(self) -> TableSchema:
        """Reads a table for scoring, which needs only the columns that the model reads."""
        return self.manifest.table_schema.for_scoring(self.model.inputs)

    @cached_property
    def coverage(self) -> Coverage:
        extracted = set(self.manifest.features)
        return Coverage(
            self.manifest.profile,
            covariates=[name for name in self.model.inputs if name not in extracted],
            features=[name for name in self.model.inputs if name in extracted],
        )

    @property
    def has_applicability(self) -> bool:
        """Whether it abstains on unfamiliar cases, which versions of format 1 do not."""
        return self.manifest.format > 1

    def dataset(self, cases: Sequence[Case]) -> Dataset:
        """With every covariate that was read, since a model to compare against may need more."""
        schema = self.manifest.table_schema.for_scoring({*self.model.inputs, *cases[0].values})
        return dataset(cases, schema, self.coverage.features)

    def score(self, cases: Sequence[Case], predict: Predict | None = None) -> Scored:
        """`predict` stands in for the model's own, to run it on workers."""
        cases = reject_mostly_empty(cases, self.coverage.covariates)
        usable = [row for row, case in enumerate(cases) if case.problem is None]
        found = Risks(np.empty(0))
        if usable:
            data = self.dataset([cases[row] for row in usable])
            found = predict(self.model, data) if predict else self.model.predict(data)

        def spread(values: Floats) -> Floats:
            whole = np.full(len(cases), np.nan)
            whole[usable] = values
            return whole

        risks = Risks(spread(found.risk), {k: spread(v) for k, v in found.compared.items()})
        return Scored(list(map(self._score, cases, risks.risk.tolist())), risks)

    def _score(self, case: Case, risk: float) -> Score:
        raw = None if math.isnan(risk) else risk
        row = partial(Score, case.case_id, case.patient_id, raw_risk=raw)

        def abstained(reason: str, code: ReasonCode) -> Score:
            return row(Status.ABSTAINED, reason, reason_code=code)

        if case.ineligible and not (case.problem and case.problem_code.about_row):
            return abstained(case.ineligible, ReasonCode.INELIGIBLE)
        if case.problem:
            return row(Status.REJECTED, case.problem, reason_code=case.problem_code)
        thresholds = self.manifest.thresholds.of(case.stratum)
        if thresholds is None:
            why = self.manifest.thresholds.why_not(case.stratum)
            return abstained(why, ReasonCode.UNSERVED_STRATUM)
        if reason := self.coverage.why_not(case.values, case.features.values):
            return abstained(reason, ReasonCode.OUTSIDE_TRAINING)
        empty = self.coverage.empty(case.values, case.features.values)
        if raw is None:
            why = f"without {empty}" if empty else "for such a case"
            return abstained(f"The model gives no risk {why}.", ReasonCode.NO_PREDICTION)
        notes = [f"Imputed from the training patients: {empty}."] if empty else []
        return row(Status.SCORED, " ".join([*notes, *case.features.notes]), risk, thresholds)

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
