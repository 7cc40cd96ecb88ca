"""The learner `lasso-nomogram`: the Rad-score joined with the covariates."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Risks
from thyroflow.tasks.core.regression import fit_logistic
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.folds import cross_validate, join_folds
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.screening import screened
from thyroflow.tasks.learners.signature import Signature, fit_signature
from thyroflow.tasks.learners.table_learner import TableFit, TableLearner
from thyroflow.tasks.learners.table_model import TableModel

RAD_SCORE_ALONE = "Rad-score alone"
_STRETCH = 3.0
"""The Rad-score is already in log odds, and stretching it spares it most of the ridge."""


@dataclass(frozen=True)
class Nomogram:
    signature: Signature
    covariates: Prepared
    joint: Linear
    """Over the covariates and, last, the Rad-score."""

    def score(self, features: Design, covariates: Design) -> tuple[Floats, Floats]:
        """The log odds and the Rad-score."""
        rad_score = self.signature.formula.score(self.signature.selected.apply(features))
        x = np.column_stack([self.covariates.apply(covariates), rad_score])
        return self.joint.score(x), rad_score

    def flattened(self) -> TableModel:
        """The same log odds as one sum over covariates and features."""
        formula, weight = self.signature.formula, self.joint.coefficients[-1]
        both = self.covariates.preparation.join(self.signature.selected.preparation)
        weights = np.concatenate([self.joint.coefficients[:-1], weight * formula.coefficients])
        used = np.flatnonzero(weights)
        intercept = float(self.joint.intercept + weight * formula.intercept)
        return TableModel(both.keep(used), Linear(intercept, weights[used]))


def features_and_covariates(design: Design) -> tuple[Design, Design]:
    """What the LASSO chooses from, and the covariates. A table alone is all for the LASSO."""
    pool = design.is_feature if design.is_feature.any() else ~design.is_feature
    return design.keep(np.flatnonzero(pool)), design.keep(np.flatnonzero(~pool))


def fit_nomogram(design: Design, seed: int) -> Nomogram:
    """An ordinal column whose risk would fall with its grade is left out."""
    nomogram = _fit(design, seed)
    flat = nomogram.flattened()
    assert isinstance(flat.estimator, Linear)
    falling = np.flatnonzero(flat.preparation.graded & (flat.estimator.coefficients < 0))
    if not len(falling):
        return nomogram
    # Made constant and not removed, so that the terms keep their positions.
    left_out = [term == flat.preparation.terms[falling[0]] for term in design.terms]
    return fit_nomogram(replace(design, values=np.where(left_out, 0, design.values)), seed)


def _fit(design: Design, seed: int) -> Nomogram:
    features, others = features_and_covariates(design)
    signature = fit_signature(features, seed)
    covariates = screened(prepare(others), design.outcome)
    stretched = _STRETCH * signature.cross_fitted
    beta = fit_logistic(np.column_stack([covariates.x, stretched]), design.outcome)
    beta[-1] *= _STRETCH
    if beta[-1] <= 0 or not len(signature.selected.positions):
        beta = np.append(fit_logistic(covariates.x, design.outcome), 0)
    return Nomogram(signature, covariates, Linear.of(beta))


@dataclass(frozen=True, eq=False)
class NomogramModel(TableModel):
    kind: ClassVar[str] = "lasso-nomogram"

    signature: TableModel = field(kw_only=True)
    """Its uncalibrated score is the Rad-score."""

    def rad_score(self, data: Dataset) -> Floats:
        return self.signature.estimator.score(self.signature.preparation.apply(data))

    def predict(self, data: Dataset) -> Risks:
        # A signature without weight is not among the inputs, and one without terms is no score.
        counts = bool(self.signature.inputs) and set(self.signature.inputs) <= set(self.inputs)
        is_radiomic = counts and set(self.signature.inputs) <= set(data.features)
        return replace(
            super().predict(data), rad_score=self.rad_score(data) if is_radiomic else None
        )

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "signature").mkdir()
        self.signature.save(folder / "signature")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**vars(TableModel.load(folder)), signature=TableModel.load(folder / "signature"))


@dataclass(frozen=True)
class NomogramFindings:
    nomogram: Nomogram
    rad_scores: Floats
    """Out of fold."""


class LassoNomogram(TableLearner):
    """A LASSO signature of the features, joined with the covariates in a logistic model."""

    repeats: int = Field(2, ge=1, le=1000)
    """How often cross-validation is repeated, with new folds."""

    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit:
        held_out = cross_validate(self._fold, design, folds, executor)
        scores, rad_scores = (join_folds(folds, each) for each in zip(*held_out, strict=True))
        nomogram = fit_nomogram(design, self.seed)
        flat = nomogram.flattened()
        calibration = PlattScaling.fit_if_needed(scores, design.outcome)
        signature = TableModel(
            nomogram.signature.selected.preparation,
            nomogram.signature.formula,
            PlattScaling.fit(rad_scores, design.outcome),
        )
        mixed = design.is_feature.any() and not design.is_feature.all()
        compared = {RAD_SCORE_ALONE: signature} if mixed else {}
        model = NomogramModel(
            flat.preparation, flat.estimator, calibration, compared, signature=signature
        )
        risks = {n: m.calibration.apply(rad_scores).mean(axis=0) for n, m in compared.items()}
        findings = NomogramFindings(nomogram, rad_scores.mean(axis=0))
        return TableFit(model, calibration.apply(scores), findings, risks)

    def _fold(self, training: Design, held_out: Design) -> tuple[Floats, Floats]:
        return fit_nomogram(training, self.seed).score(*features_and_covariates(held_out))
