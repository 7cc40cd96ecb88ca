"""The Rad-score joined with the covariates, and the model that keeps both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from thyroflow.tasks.core.dataset import Dataset, Floats, Labelled
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.preparation import Prepared, prepare
from thyroflow.tasks.learners.regression import fit_logistic
from thyroflow.tasks.learners.screening import screened
from thyroflow.tasks.learners.signature import Signature, fit_signature
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.sections import Section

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


def divide(design: Design) -> tuple[Design, Design]:
    """What the LASSO chooses from, and the covariates. A table alone is all for the LASSO."""
    pool = design.is_feature if design.is_feature.any() else ~design.is_feature
    return design.keep(np.flatnonzero(pool)), design.keep(np.flatnonzero(~pool))


def fit_nomogram(design: Design, seed: int) -> Nomogram:
    features, others = divide(design)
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

    def assess(self, cases: Labelled) -> Sequence[Section]:
        from thyroflow.tasks.learners.sections.signature import violins

        if not self.signature.inputs or not set(self.signature.inputs) <= set(self.inputs):
            return ()
        figure = violins(self.rad_score(cases.data), cases.outcome, "validation")
        return [Section(title="Rad-score of the validation cases", blocks=(figure,))]

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "signature").mkdir()
        self.signature.save(folder / "signature")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**vars(TableModel.load(folder)), signature=TableModel.load(folder / "signature"))
