"""The model beside a score or a reader that the clinic already has."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.auc import Difference, auc_difference, auc_interval
from thyroflow.tasks.evaluation.calls import Calls, judge_calls
from thyroflow.tasks.evaluation.clusters import mean_interval
from thyroflow.tasks.evaluation.estimate import Estimate


@dataclass(frozen=True)
class Comparison:
    """On the cases that have both a risk and the comparator's score."""

    auc: Estimate
    model_auc: Estimate
    gain: Difference
    independent_p: float
    """If every case were another patient's, which is what pROC assumes."""
    calls: Calls
    model_calls: Calls
    matched_threshold: float
    """The model's highest that finds as many positives as the comparator does."""
    matched_calls: Calls
    avoided_share: Estimate
    """The comparator's positive calls less the model's at that threshold, per case."""
    newly_missed: int
    """Positives that the comparator finds, and the model at that threshold does not."""


def compare(
    outcome: Bools, patients: Ints, risk: Floats, call: Bools, score: Floats, cutoff: float
) -> Comparison:
    """Both outcomes must be present. The comparator calls at and above `cutoff`."""
    their_call = score >= cutoff
    found = int((their_call & outcome).sum())
    threshold = float(np.sort(risk[outcome])[-found]) if found else np.nextafter(risk.max(), 2)
    matched = risk >= threshold
    return Comparison(
        auc=auc_interval(outcome, score, patients),
        model_auc=auc_interval(outcome, risk, patients),
        gain=auc_difference(outcome, risk, score, patients),
        independent_p=auc_difference(outcome, risk, score, np.arange(len(risk))).p,
        calls=judge_calls(outcome, their_call, patients),
        model_calls=judge_calls(outcome, call, patients),
        matched_threshold=threshold,
        matched_calls=judge_calls(outcome, matched, patients),
        avoided_share=mean_interval(their_call.astype(float) - matched, patients),
        newly_missed=int((outcome & their_call & ~matched).sum()),
    )
