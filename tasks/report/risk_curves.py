"""The calibration curve and the decision curve."""

from dataclasses import astuple

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.calibration import Calibration, calibration
from thyroflow.tasks.evaluation.calls import net_benefit
from thyroflow.tasks.evaluation.clusters import share_interval
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.sections import Figure, Section, Table, Text, Topic, flat

_TITLE = "Calibration and net benefit"


def risk_curves(evidence: Evidence) -> Topic:
    rows = evidence.served & ~np.isnan(evidence.risk)
    cases = evidence.of(rows)
    if len(set(cases[0])) < 2:
        text = Text(text="These curves need served cases of both outcomes.")
        return Topic(Section(title=_TITLE, blocks=(text,)))
    found = calibration(*cases)
    table = Table(
        caption="Calibration on the validation cases that the model serves.",
        header=("Measure", "Value", "Ideal", "How to read it"),
        rows=(
            ("Intercept", f"{found.intercept:.2f}", "0", "Above 0, the risks are too low."),
            ("Slope", f"{found.slope:.2f}", "1", "Under 1, the risks are too extreme."),
            (
                "Observed/expected",
                f"{found.observed_expected:.2f}",
                "1",
                "Positive cases, over the number that the risks foretold.",
            ),
            (
                "Brier score",
                shown(found.brier, ".3f"),
                "0",
                f"Guessing the prevalence scores {found.brier_guess:.3f}.",
            ),
        ),
    )
    metrics = (
        flat("calibration.intercept", found.intercept)
        | flat("calibration.slope", found.slope)
        | flat("calibration.observed_expected", found.observed_expected)
        | {"calibration.brier": found.brier, "calibration.brier_guess": found.brier_guess}
    )
    others = {name: risk[rows] for name, risk in evidence.compared.items()}
    if evidence.champion:
        others["champion"] = evidence.champion.risk[rows]
    blocks = (_calibration_curve(*cases, found), _decision_curve(*cases, others), table)
    return Topic(Section(title=_TITLE, blocks=blocks), metrics)


def _calibration_curve(outcome: Bools, risk: Floats, patients: Ints, found: Calibration) -> Figure:
    # Cut by value, so that equal risks share a group whatever the order of the table.
    cuts = np.quantile(risk, np.linspace(0, 1, np.clip(len(risk) // 20, 3, 10) + 1)[1:-1])
    group = np.unique(cuts).searchsorted(risk)
    numbers = pd.DataFrame(
        [
            (rows.sum(), risk[rows].mean(), *astuple(share_interval(outcome[rows], patients[rows])))
            for rows in (group == number for number in np.unique(group))
        ],
        columns=["cases", "mean_risk", "observed", "low", "high"],
    )
    fig, (ax, below) = figures.new_panels(
        2, 1, figures.HALF, 4.5, sharex=True, height_ratios=(6, 1)
    )
    ax.plot([0, 1], [0, 1], color=figures.GREY, linewidth=1, linestyle=":", label="ideal")
    ax.errorbar(
        numbers.mean_risk,
        numbers.observed,
        (numbers.observed - numbers.low, numbers.high - numbers.observed),
        marker="o",
        markersize=5,
        elinewidth=0.9,
        label="groups of cases, 95% interval",
        clip_on=False,
    )
    ax.set(ylabel="Share positive", xlim=(0, 1), ylim=(0, 1))
    fit = f"intercept {shown(found.intercept.value)}, slope {found.slope:.2f}".partition(" (")[0]
    ax.set_title(f"Calibration: {fit}", fontsize=11)
    ax.legend(loc="best", **figures.LEGEND)
    for rows, sign, colour, label in (
        (outcome, 1, figures.POSITIVE, "positive"),
        (~outcome, -1, figures.NEGATIVE, "negative"),
    ):
        counts, edges = np.histogram(risk[rows], 40, (0, 1))
        below.stairs(sign * counts, edges, fill=True, color=colour)
        place = (-0.01, 0.5 + sign / 4)
        below.annotate(
            label, place, xycoords="axes fraction", ha="right", va="center", color=colour, size=8
        )
    most = np.abs(below.get_ylim()).max()
    below.set(xlabel="Risk", yticks=[], ylim=(-most, most))
    caption = (
        "Among cases with about the same risk, the share that proved positive. "
        "The bars beneath show where the cases lie."
    )
    return figures.finish(fig, "calibration", caption, numbers)


def _decision_curve(
    outcome: Bools, risk: Floats, patients: Ints, others: dict[str, Floats]
) -> Figure:
    thresholds = np.arange(1, 100) / 100

    def curve(risks: Floats) -> Floats:
        """(value, low, high) by threshold"""
        return np.array([astuple(net_benefit(outcome, risks, patients, t)) for t in thresholds]).T

    value, low, high = curve(risk)
    # No model gains more than the prevalence, but one false positive near 1 widens the interval.
    top = share_interval(outcome, patients).high
    high = np.minimum(high, top)
    numbers = {"threshold": thresholds, "this version": value, "low": low, "high": high}
    fig, ax = figures.new_figure(height=4.5)
    ax.plot(thresholds, value, linewidth=2, label="this version, 95% interval", zorder=3)
    ax.fill_between(thresholds, low, high, color=figures.BLUE, alpha=0.15, linewidth=0)
    for index, (name, other) in enumerate(others.items()):
        if not np.isnan(other).any():
            numbers[name] = curve(other)[0]
            dashes = ("--", "-.", ":")[index % 3]
            ax.plot(
                thresholds, numbers[name], dashes, linewidth=1.2, label=figures.shorten(name, 24)
            )
    numbers |= {"treat all": curve(np.ones(len(risk)))[0], "treat none": 0 * thresholds}
    ax.plot(thresholds, numbers["treat all"], color=figures.GREY, label="treat all")
    ax.axhline(0, color=figures.INK, linewidth=1, label="treat none")
    ax.set(xlabel="Threshold", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.12 * top, 1.1 * top))
    ax.set_title("Decision curve", fontsize=11)
    ax.legend(loc="best", **figures.LEGEND)
    caption = (
        "True positives per case, less false positives weighted by the threshold's odds. "
        "The model helps where it lies above treating all and treating none."
    )
    return figures.finish(fig, "decision-curve", caption, pd.DataFrame(numbers))
