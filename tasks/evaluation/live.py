"""How a version does on scored cases whose outcomes arrived later."""

import math

from pydantic import BaseModel

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.auc import auc_interval, patients_by_outcome
from thyroflow.tasks.evaluation.calibration import Calibration, calibration
from thyroflow.tasks.evaluation.calls import judge_calls
from thyroflow.tasks.evaluation.estimate import Estimate, Z, logit
from thyroflow.tasks.evaluation.options import Limits

_ALARM = 3.0
"""Standard errors. Looking every night at 1.96 would sooner or later alarm on any model."""
_VALIDATED_ALARM = 2.33
"""The validated AUC is drawn only once, so its error needs less room."""
_LEAST_FALL = 0.05


class Live(BaseModel, frozen=True):
    cases: int
    positive_patients: int
    negative_patients: int
    auc: Estimate
    calibration: Calibration
    sensitivity: Estimate
    specificity: Estimate


def live_performance(outcome: Bools, risk: Floats, call: Bools, patients: Ints) -> Live:
    positives, negatives = patients_by_outcome(outcome, patients)
    calls = judge_calls(outcome, call, patients)
    return Live(
        cases=len(outcome),
        positive_patients=positives,
        negative_patients=negatives,
        auc=auc_interval(outcome, risk, patients),
        calibration=calibration(outcome, risk, patients),
        sensitivity=calls.sensitivity,
        specificity=calls.specificity,
    )


def has_fallen(live: Live, validated_auc: Estimate, limits: Limits) -> str | None:
    """A sentence if the live AUC is beyond doubt under the validated one or the gate's limit.

    Calibration raises no alarm: outcomes arrive mostly for cases that looked suspicious.
    """
    if min(live.positive_patients, live.negative_patients) < limits.min_patients:
        return None
    now, error = _on_logit_scale(live.auc)
    then, validated_error = _on_logit_scale(validated_auc)
    found = f"On {live.cases:,} cases with an outcome the AUC is {live.auc:.2f}"
    fall = validated_auc.value - live.auc.value
    chance = math.hypot(_ALARM * error, _VALIDATED_ALARM * validated_error)
    if fall >= _LEAST_FALL and then - now > chance:
        return f"{found}, down from {validated_auc:.2f} in validation."
    if logit(limits.min_auc) - now > _ALARM * error:
        return f"{found}, under the gate's limit of {limits.min_auc:.2f}."
    return None


def _on_logit_scale(auc: Estimate) -> tuple[float, float]:
    """The value and its standard error. An AUC of 0 or 1 is taken at its other bound."""
    if math.isnan(auc.low):
        return math.nan, math.nan
    if auc.high >= 1:
        return logit(min(max(auc.low, 1e-9), 1 - 1e-9)), 0
    if auc.low <= 0:
        return logit(max(auc.high, 1e-9)), 0
    return logit(auc.value), (logit(auc.high) - logit(auc.low)) / (2 * Z)
