"""The calls at other prevalences, at other thresholds, and by the simpler models."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.calls import Calls, judge_calls, predictive_values
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.roc import best_threshold, roc
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.sections import Figure, Table

_PREVALENCES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)


def other_prevalences(calls: Calls) -> Iterator[Table]:
    found, spared = calls.sensitivity, calls.specificity
    if np.isnan([found.value, spared.value]).any():
        return
    rows = []
    for prevalence in _PREVALENCES:
        corners = ((found.value, spared.value), (found.low, spared.low), (found.high, spared.high))
        values = zip(*(predictive_values(*corner, prevalence) for corner in corners), strict=True)
        rows.append((f"{prevalence:.0%}", *(f"{Estimate(*each):.2f}" for each in values)))
    caption = (
        "PPV and NPV where positive cases are rarer or commoner, if sensitivity and specificity "
        "stay as they are here. The ranges take both at their lower and at their upper bounds. "
        "The risks themselves would need recalibrating."
    )
    yield Table(caption=caption, header=("Prevalence", "PPV", "NPV"), rows=tuple(rows))


def simpler_models(
    evidence: Evidence, training: Labelled, out_of_fold: OutOfFold, rule: str
) -> Iterator[Table]:
    rows = []
    for name, learnt in out_of_fold.compared.items():
        risk, known = evidence.compared.get(name), ~np.isnan(learnt)
        if risk is None or len(set(training.outcome[known])) < 2:
            continue
        threshold = best_threshold(parse_rule(rule), training.outcome[known], learnt[known])
        served = evidence.served & ~np.isnan(risk)
        outcome, _, patients = evidence.of(served)
        c = judge_calls(outcome, risk[served] >= threshold, patients)
        shares = (c.sensitivity, c.specificity, c.ppv, c.npv, c.accuracy)
        rows.append((name, threshold, *map(figures.in_two_lines, shares)))
    if rows:
        yield Table(
            caption=f"The simpler models on the same cases, each at its own threshold by {rule} "
            "on its out-of-fold risks in training.",
            header=("Model", "Threshold", "Sensitivity", "Specificity", "PPV", "NPV", "Accuracy"),
            rows=tuple(rows),
        )


def f1_curve(
    training: Labelled, out_of_fold: OutOfFold, thresholds: Thresholds
) -> Iterator[Figure]:
    known = ~np.isnan(out_of_fold.risk)
    outcome = training.outcome[known]
    if len(set(outcome)) < 2:
        return
    curve = roc(outcome, out_of_fold.risk[known])
    true, false = curve.true_positives, curve.false_positives
    numbers = pd.DataFrame(
        {"threshold": curve.thresholds, "F1": 2 * true / (true + false + true[0])}
    )
    numbers = numbers.assign(sensitivity=curve.sensitivity, specificity=curve.specificity)
    fig, ax = figures.new_figure()
    for name, style in (("F1", "-"), ("sensitivity", "--"), ("specificity", "-.")):
        ax.plot(curve.thresholds, numbers[name], style, lw=2 if name == "F1" else 1, label=name)
    point = thresholds.overall[0]
    ax.axvline(point.threshold, color=figures.INK, linestyle=":", linewidth=1, label=point.rule)
    ax.set(xlabel="Threshold", xlim=(0, 1), ylim=(0, 1.01))
    ax.legend(loc="best", **figures.LEGEND)
    caption = "F1, sensitivity and specificity at each threshold, on the out-of-fold risks."
    yield figures.finish(fig, "f1-curve", caption, numbers)
