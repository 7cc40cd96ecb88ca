"""All that a version needs to go from a case to its output row."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.errors import DamagedError, ReasonCode
from thyroflow.tasks.core.extractor import Extractor, Features
from thyroflow.tasks.core.learner import TOLERANCE, Model, Risks
from thyroflow.tasks.core.outline import DOUBTS
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.evaluation.nodules import nodules_of, pooled
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.learners.design import MIN_CATEGORY_PATIENTS
from thyroflow.tasks.methods import method_named
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.scoring.applicability import Applicability
from thyroflow.tasks.scoring.coverage import Coverage, Doubt, reject_mostly_empty
from thyroflow.tasks.scoring.feature_table import ImageMeasures, dataset
from thyroflow.tasks.scoring.score import Score, Status, examination_of, risk_of
from thyroflow.tasks.scoring.table_faults import with_table_faults
from thyroflow.tasks.tables.schema import TableSchema

FORMAT, FORMAT_WITHOUT_NETWORKS = 3, 2
"""The first had no applicability."""
_LOST = "The case crashed, hung or ran out of memory while it was scored, also when tried alone."

Predict = Callable[[Model, Dataset], Risks]


class ModelManifest(BaseModel):
    """A version's settings with every default resolved. It names no patient and no path."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT_WITHOUT_NETWORKS
    method: str
    extractor: dict[str, Any]
    extractor_revision: int = 1
    networks: dict[str, str] = Field({}, exclude_if=lambda networks: not networks)
    """The digests of the extractor's, by name."""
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
    applicability: Applicability | None = None
    networks: Mapping[str, StoredNetwork] = field(default_factory=dict)
    gives_automatic: bool = True
    """Whether an automatic outline may be scored. Whoever serves a version asks the gate."""

    @cached_property
    def extractor(self) -> Extractor:
        kind = method_named(self.manifest.method).extractor
        return kind.model_validate(self.manifest.extractor).with_networks(**self.networks)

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
            applicability=self.applicability or Applicability(),
        )

    @property
    def has_applicability(self) -> bool:
        """Whether it abstains on unfamiliar cases, which versions of format 1 do not."""
        return self.applicability is not None

    def dataset(self, cases: Sequence[Case]) -> Dataset:
        """With every covariate that was read, since a model to compare against may need more."""
        schema = self.manifest.table_schema.for_scoring({*self.model.inputs, *cases[0].values})
        return dataset(cases, schema, self.coverage.features)

    def score(self, cases: Sequence[Case], predict: Predict | None = None) -> Scored:
        """`predict` stands in for the model's own, to run it on workers.

        A risk never depends on other patients. Whether it is given does, where many cases of one
        table show the same fault.
        """
        cases = reject_mostly_empty(cases, self.coverage.covariates)
        if not self.gives_automatic:
            cases = list(map(_only_drawn, cases))
        usable = np.flatnonzero([case.problem is None for case in cases])
        parts = []
        if len(usable):
            data = self.dataset([cases[row] for row in usable])
            parts.append(
                (usable, predict(self.model, data) if predict else self.model.predict(data))
            )
        risks = Risks.joined(len(cases), parts)
        if risks.lost is not None:
            lost = zip(cases, risks.lost, strict=True)
            cases = [
                c.rejected(_LOST, ReasonCode.WORKER_FAILURE) if gone else c for c, gone in lost
            ]

        doubts, own = self._doubts(cases, risks), risks.risk.tolist()
        served = np.array([doubt is None for doubt in doubts], dtype=bool)
        nodules = nodules_of(cases)
        risks = replace(
            risks,
            risk=pooled(risks.risk, nodules, served),
            compared={name: pooled(risk, nodules, served) for name, risk in risks.compared.items()},
        )
        scores, outcome = [], risk_of(self.manifest.table_schema)
        for row, (case, doubt) in enumerate(zip(cases, doubts, strict=True)):
            accession_number, study_uid = examination_of(case.cells)
            score = partial(
                Score,
                case.case_id,
                case.patient_id,
                raw_risk=_number(own[row]),
                risk_of=outcome,
                outline=case.features.outline,
                accession_number=accession_number,
                study_uid=study_uid,
            )
            if doubt:
                status = Status.ABSTAINED if doubt.code.abstains else Status.REJECTED
                scores.append(score(status, doubt.reason, reason_code=doubt.code))
            else:
                thresholds = self.manifest.thresholds.of(case.stratum) or {}
                risk = float(risks.risk[row])
                rad = None if risks.rad_score is None else _number(risks.rad_score[row])
                notes = self._notes(case)
                scores.append(score(Status.SCORED, notes, risk, thresholds, rad_score=rad))
        return Scored(scores, risks)

    def _doubts(self, cases: Sequence[Case], risks: Risks) -> list[Doubt | None]:
        """Why each case gets no risk."""
        doubts = list(map(self._unserved, cases))
        rows = [row for row, doubt in enumerate(doubts) if doubt is None]
        if not rows:
            return doubts
        own = [cases[row] for row in rows]
        findings = self.coverage.examine(own, self._image_measures(own, risks.embedding, rows))
        if self.applicability:
            image = self.applicability.image
            findings = with_table_faults(own, findings, image.usual if image else math.inf)
        for row, finding in zip(rows, findings, strict=True):
            doubts[row] = next(iter(finding.doubts), self._unlearnt(cases[row], risks.risk[row]))
        return doubts

    def _image_measures(
        self, cases: Sequence[Case], embedding: Floats | None, rows: Sequence[int]
    ) -> ImageMeasures:
        names = self.manifest.features if self.applicability else ()
        size = method_named(self.manifest.method).size
        return ImageMeasures.of(cases, names, size, None if embedding is None else embedding[rows])

    def _unserved(self, case: Case) -> Doubt | None:
        if case.ineligible and not (case.problem and case.problem_code.about_row):
            return Doubt(ReasonCode.INELIGIBLE, case.ineligible)
        if case.problem:
            return Doubt(case.problem_code, case.problem)
        if (outline := case.features.outline) and outline.doubt:
            return Doubt(outline.doubt, DOUBTS[outline.doubt])
        thresholds = self.manifest.thresholds
        if thresholds.of(case.stratum) is None:
            return Doubt(ReasonCode.UNSERVED_STRATUM, thresholds.why_not(case.stratum))
        return None

    def _unlearnt(self, case: Case, risk: float) -> Doubt | None:
        for name, rare in self.model.rare_categories(case.stratum).items():
            if (value := case.values.get(name)) in rare:
                return Doubt(
                    ReasonCode.RARE_CATEGORY,
                    f'{name} is "{value}", which fewer than {MIN_CATEGORY_PATIENTS} training '
                    "patients had: too few to learn its risk.",
                )
        if math.isnan(risk):
            empty = self.coverage.empty(case.values, case.features.values)
            why = f"without {empty}" if empty else "for such a case"
            return Doubt(ReasonCode.NO_PREDICTION, f"The model gives no risk {why}.")
        return None

    def _notes(self, case: Case) -> str:
        missing = self.coverage.missing(case.values, case.features.values)
        imputed = [f"Imputed from the training patients: {missing}."] if missing else []
        return " ".join([*imputed, *case.features.notes])

    def save(self, folder: Path) -> str:
        """Write into a new folder and return its digest."""
        (folder / "model").mkdir(parents=True)
        save_model(self.model, folder / "model")
        if self.applicability:
            self.applicability.save(folder / "applicability")
        for name, network in self.networks.items():
            (folder / f"{name}.safetensors").write_bytes(network.content)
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
        learnt = folder / "applicability"
        applicability = Applicability.load(learnt) if learnt.exists() else None
        files = folder.glob("*.safetensors")
        networks = {file.stem: StoredNetwork.from_bytes(file.read_bytes()) for file in files}
        if {name: network.digest for name, network in networks.items()} != manifest.networks:
            raise DamagedError("its networks are not those that it was trained with")
        scorer = cls(manifest, load_model(folder / "model"), applicability, networks)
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


def _only_drawn(case: Case) -> Case:
    outline, code = case.features.outline, ReasonCode.NEEDS_OUTLINE
    if (outline and outline.automatic) or case.has_problem(ReasonCode.NO_NODULE):
        return replace(case, features=Features()).rejected(DOUBTS[code], code)
    return case


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _digest(folder: Path) -> str:
    files = {
        path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()
    }
    whole = hashlib.sha256()
    for name in sorted(files.keys() - {"digest"}):
        with files[name].open("rb") as file:
            whole.update(f"{name}\0".encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
