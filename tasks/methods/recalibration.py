"""The same model for another site: its log odds shifted and, where need be, stretched."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pydantic import ConfigDict, SkipValidation

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner, Model, OutOfFold
from thyroflow.tasks.core.regression import expit, logit
from thyroflow.tasks.evaluation.auc import patients_by_outcome
from thyroflow.tasks.evaluation.calibration import Calibration, calibration
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.folds import MIN_PATIENTS
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.methods.per_stratum import StratumModels
from thyroflow.tasks.patches.model import PatchModel


@dataclass(frozen=True)
class RecalibrationFindings:
    before: Calibration
    change: PlattScaling
    """From the earlier version's log odds to the new ones."""


class Recalibration(Learner):
    """As a learner, so that thresholds and applicability are learnt as in any training."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    model: Model
    risk: SkipValidation[Floats]
    """The model's, for the very cases that `fit` gets."""

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        known = ~np.isnan(self.risk)
        outcome, patients = training.outcome[known], training.patients[known]
        positive, negative = patients_by_outcome(outcome, patients)
        if min(positive, negative) < MIN_PATIENTS:
            raise InputError(
                f"Too few patients to recalibrate on: {positive} with the outcome and {negative} "
                f"without have a risk, and it takes {MIN_PATIENTS} of each. Add patients."
            )
        found = _change(outcome, self.risk[known], patients)
        # Two parameters that keep the order of the cases leave the thresholds nothing to overfit.
        risks = found.change.apply(logit(self.risk, 1e-12))[None]
        out_of_fold = OutOfFold(risks, np.zeros(risks.shape, dtype=np.int64))
        return Fit(rescaled(self.model, found.change), out_of_fold, found)


def _change(outcome: Bools, risk: Floats, patients: Ints) -> RecalibrationFindings:
    """The slope stays 1 unless its interval excludes 1: a noisy slope does more harm than good."""
    before, log_odds = calibration(outcome, risk, patients), logit(risk)
    wrong_slope = before.slope.low > 1 or before.slope.high < 1
    slope = PlattScaling.fit(log_odds, outcome).slope if wrong_slope else 1.0
    intercept = calibration(outcome, expit(slope * log_odds), patients).intercept.value
    assert math.isfinite(intercept)
    return RecalibrationFindings(before, PlattScaling(intercept, slope))


def rescaled(model: Model, change: PlattScaling) -> Model:
    """Without the simpler models, which would be compared at the other site's calibration."""

    def joined(first: PlattScaling) -> PlattScaling:
        intercept = change.intercept + change.slope * first.intercept
        return PlattScaling(intercept, change.slope * first.slope)

    match model:
        case StratumModels():
            return replace(model, models={n: rescaled(m, change) for n, m in model.models.items()})
        case TableModel():
            return replace(model, calibration=joined(model.calibration), compared={})
        case PatchModel():
            head = replace(model.head, calibration=joined(model.head.calibration))
            return replace(model, head=head, simpler_heads={}, simpler_tables={})
    raise TypeError(f"A model of kind {model.kind} cannot be recalibrated.")
