"""What the learners that fit a table share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import Field

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner, OutOfFold
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.folds import patient_folds, require_patients
from thyroflow.tasks.learners.ridge import covariates_alone
from thyroflow.tasks.learners.table_model import TableModel

MAX_GROUPS = 12


@dataclass(frozen=True)
class TableFit:
    model: TableModel
    risks: Floats
    """(repeats, cases), out of fold."""
    details: object
    """The learner's own findings."""
    compared: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class TableFindings:
    training: Labelled
    design: Design
    details: object
    described: Sequence[str]
    """The columns to describe group by group."""
    groups: str | None


class FoldedLearner(Learner):
    """A learner whose folds the study file sets."""

    folds: int = Field(5, ge=2, le=20)
    """Folds of cross-validation, by patient."""
    repeats: int = Field(3, ge=1, le=1000)
    """How often cross-validation is repeated, with new folds."""
    groups: str | None = None
    """A column by whose categories the report describes each feature."""

    def groups_column(self) -> str | None:
        return self.groups

    def check_groups(self, training: Labelled) -> None:
        if training.groups is not None and (count := len(np.unique(training.groups))) > MAX_GROUPS:
            raise InputError(
                f"[model] groups: column {self.groups} has {count} different values, and the "
                f"report describes at most {MAX_GROUPS} groups. Name a column of categories."
            )

    def make_folds(self, training: Labelled) -> Ints:
        return patient_folds(
            training.outcome,
            training.patients,
            folds=self.folds,
            repeats=self.repeats,
            seed=self.seed,
        )


class TableLearner(FoldedLearner):
    """Checks the cohort, makes the folds, and adds a model of the covariates alone."""

    @abstractmethod
    def fit_design(self, design: Design, folds: Ints, executor: Executor) -> TableFit: ...

    def described_columns(self, design: Design, model: TableModel) -> Sequence[str]:
        """The columns that the report describes group by group."""
        return model.inputs if self.groups else ()

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        if not (training.data.covariates or training.data.features):
            raise InputError("There is no column to learn from. List covariates under [cohort].")
        require_patients(training, self.folds)
        self.check_groups(training)
        design, folds = Design.of(training), self.make_folds(training)
        own = self.fit_design(design, folds, executor)
        simpler, their_risks = covariates_alone(training, folds, executor)
        model = replace(own.model, compared={**own.model.compared, **simpler})
        out_of_fold = OutOfFold(own.risks, folds, {**own.compared, **their_risks})
        described = self.described_columns(design, model)
        findings = TableFindings(training, design, own.details, described, self.groups)
        return Fit(model, out_of_fold, findings)
