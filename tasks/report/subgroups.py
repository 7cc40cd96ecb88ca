"""Discrimination, calibration and calls in each subgroup, as a forest plot."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.evaluation.auc import auc_interval, patients_by_outcome
from thyroflow.tasks.evaluation.calibration import calibration
from thyroflow.tasks.evaluation.calls import judge_calls
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.columns import judged_labels, levels
from thyroflow.tasks.report.sections import Figure, Section, Table, Text, Topic, flat
from thyroflow.tasks.tables.options import Strata

_MEASURES = {
    "auc": "AUC",
    "observed_expected": "Observed/expected",
    "slope": "Calibration slope",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
_AXES = {
    "auc": (0.3, 1),
    "observed_expected": (0.2, 5),
    "sensitivity": (0, 1),
    "specificity": (0, 1),
}


@dataclass(frozen=True)
class _Subgroup:
    column: str
    level: str
    patients: tuple[int, int]
    measures: dict[str, Estimate]

    @property
    def label(self) -> str:
        return f"{self.column}: {self.level}" if self.column else self.level


def subgroups(evidence: Evidence, call: Bools, columns: Sequence[Strata]) -> Iterator[Topic]:
    """One section, or none if the study names no subgroup."""
    if not columns or not evidence.served.any():
        return
    found, absent = [_measure(evidence, call, "", "all served", evidence.served)], []
    for by in columns:
        labels = judged_labels(evidence, by.column)
        if not any(labels):
            absent.append(by.column)
            continue
        found += [
            _measure(evidence, call, by.column, level, rows & evidence.served)
            for level, rows in levels(by, labels, evidence.cases.patients).items()
            if (rows & evidence.served).any()
        ]
    text = (
        "The calls are at the version's own thresholds, which no subgroup changes. Among many "
        "small subgroups some will stand out by chance: read the intervals, not the dots."
    )
    if absent:
        text += f" The judged cases have no {', '.join(absent)}."
    table = Table(
        caption="Subgroups of the served cases, with positive / negative patients.",
        header=("Subgroup", "Patients", *_MEASURES.values()),
        rows=tuple(
            (
                s.label,
                "{} / {}".format(*s.patients),
                *map(figures.in_two_lines, s.measures.values()),
            )
            for s in found
        ),
    )
    metrics = {
        metric: value
        for each in found[1:]
        for name, estimate in each.measures.items()
        for metric, value in flat(f"subgroup.{each.column}.{each.level}.{name}", estimate).items()
    }
    yield Topic(
        Section(title="Subgroups", blocks=(Text(text=text), _forest(found), table)), metrics
    )


def _measure(evidence: Evidence, call: Bools, column: str, level: str, rows: Bools) -> _Subgroup:
    outcome, risk, patients = evidence.of(rows)
    fit, calls = calibration(outcome, risk, patients), judge_calls(outcome, call[rows], patients)
    auc = auc_interval(outcome, risk, patients)
    found = auc, fit.observed_expected, fit.slope, calls.sensitivity, calls.specificity
    measures = dict(zip(_MEASURES, found, strict=True))
    return _Subgroup(column, level, patients_by_outcome(outcome, patients), measures)


def _forest(found: Sequence[_Subgroup]) -> Figure:
    fig, axes = figures.new_panels(1, len(_AXES), height=1.0 + 0.27 * len(found), sharey=True)
    fig.set_layout_engine("constrained", wspace=0.08)
    # A gap sets each column's subgroups apart.
    changes = [a.column != b.column for a, b in zip(found, [found[0], *found], strict=False)]
    places = np.arange(len(found)) + 0.5 * np.cumsum(changes)
    numbers = []
    for ax, (name, (least, most)) in zip(axes, _AXES.items(), strict=True):
        ratio = name == "observed_expected"
        line = 1 if ratio else found[0].measures[name].value
        ax.axvline(line, color=figures.GREY, linewidth=0.8, linestyle=":")
        for place, each in zip(places, found, strict=True):
            value, low, high = astuple(each.measures[name])
            if not math.isnan(value):
                colour = figures.BLUE if each.column else figures.INK
                ax.hlines(place, low, high, color=colour, linewidth=1.3)
                marker = "<" if value < least else ">" if value > most else "s"
                at = np.clip(value, least, most)
                ax.plot(at, place, marker, color=colour, markersize=4.5, clip_on=False)
                numbers.append((each.label, _MEASURES[name], value, low, high))
        ax.set(xscale="log" if ratio else "linear", xlim=(least, most))
        ax.set_xticks(
            [0.25, 0.5, 1, 2, 4] if ratio else [x for x in (0, 0.5, 0.75, 1) if x >= least]
        )
        ax.set_title(_MEASURES[name], fontsize=10)
    labels = (f"{figures.shorten(s.label, 32)} ({s.patients[0]} / {s.patients[1]})" for s in found)
    axes[0].set_yticks(places, labels)
    axes[0].set_ylim(places[-1] + 0.6, -0.6)
    caption = (
        "Each subgroup with its positive / negative patients and 95% intervals. The dotted line "
        "is the result for all, or for observed/expected the ideal."
    )
    frame = pd.DataFrame(numbers, columns=["subgroup", "measure", "value", "low", "high"])
    return figures.finish(fig, "subgroups", caption, frame)
