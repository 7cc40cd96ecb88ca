"""Thresholds and strata: what the calls would have been, and where the model abstains."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.auc import auc_interval, patients_by_outcome
from thyroflow.tasks.evaluation.calls import Calls, judge_calls
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.thresholds import Point, Thresholds
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.calls_elsewhere import f1_curve, other_prevalences, simpler_models
from thyroflow.tasks.report.sections import Cell, Figure, Section, Table, Text, Topic, flat

_SHARES = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
_COUNTS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
_MOST_DRAWN = 12


def call_of(evidence: Evidence, thresholds: Thresholds, rule: str) -> Bools:
    """Each case's call: at its stratum's threshold or, under cross-validation, at its fold's."""
    strata = evidence.cases.data.strata
    each = (
        evidence.thresholds
        if evidence.cross_validated
        else map(thresholds.of, [None] * len(evidence.risk) if strata is None else strata)
    )
    return evidence.risk >= np.array([found[rule] if found else np.nan for found in each])


def calls_of(evidence: Evidence, thresholds: Thresholds, rule: str, rows: Bools) -> Calls:
    """The calls on the served cases among `rows`."""
    rows = rows & evidence.served
    outcome, _, patients = evidence.of(rows)
    return judge_calls(outcome, call_of(evidence, thresholds, rule)[rows], patients)


def operating_points(
    evidence: Evidence,
    thresholds: Thresholds,
    training: Labelled | None,
    out_of_fold: OutOfFold | None,
) -> Topic:
    divided = thresholds.strata is not None
    groups = {"": evidence.served} | (evidence.strata() if divided else {})
    metrics: dict[str, float] = {}
    rows: list[tuple[Cell, ...]] = []
    for rule in thresholds.rules:
        for stratum, members in groups.items():
            if not (members & evidence.served).any():
                continue
            calls = calls_of(evidence, thresholds, rule, members)
            key = ".".join(filter(None, ("calls", stratum, rule)))
            metrics |= {f"{key}.{name}": getattr(calls, name) for name in _COUNTS}
            for name in _SHARES:
                metrics |= flat(f"{key}.{name}", getattr(calls, name))
            rows.append(
                (
                    rule,
                    *([stratum or "all served"] if divided else []),
                    *(getattr(calls, name) for name in _COUNTS),
                    *(figures.in_two_lines(getattr(calls, name)) for name in _SHARES),
                )
            )
    place = ("Rule", "Stratum") if divided else ("Rule",)
    text = (
        "A call is positive when the risk is at or above the threshold. "
        f"The rule {thresholds.rules[0]} makes the call."
    )
    if evidence.cross_validated:
        text += " Each case was called at the threshold that was learnt without its fold."
    blocks: list[Text | Table | Figure] = [Text(text=text)]
    if rows:
        caption = (
            "The calls on the validation cases: true and false positives and negatives. "
            "PPV and NPV hold only where positive cases are as common as here."
        )
        shares = ("Sensitivity", "Specificity", "PPV", "NPV", "Accuracy")
        header = (*place, "TP", "FP", "FN", "TN", *shares)
        blocks.append(Table(caption=caption, header=header, rows=tuple(rows)))
        if training is not None and out_of_fold is not None and not evidence.cross_validated:
            blocks += simpler_models(evidence, training, out_of_fold, thresholds.rules[0])
        blocks += other_prevalences(
            calls_of(evidence, thresholds, thresholds.rules[0], evidence.served)
        )
    if chosen := tuple(_chosen(thresholds)):
        header = (
            *place,
            "Threshold",
            "In single repeats (middle 95%)",
            "Sensitivity",
            "Specificity",
        )
        caption = "The thresholds, and how they did on the out-of-fold risks of the training cases."
        blocks.append(Table(caption=caption, header=header, rows=chosen))
    if divided:
        blocks.append(_strata(evidence, thresholds, metrics))
    if not np.isnan(evidence.risk).all():
        blocks.append(_risks(evidence, thresholds))
    if training is not None and out_of_fold is not None:
        blocks += f1_curve(training, out_of_fold, thresholds)
    title = "Thresholds and strata" if divided else "Thresholds"
    return Topic(Section(title=title, blocks=tuple(blocks)), metrics)


def _chosen(thresholds: Thresholds) -> Iterator[tuple[Cell, ...]]:
    def cells(point: Point) -> tuple[Cell, ...]:
        spread = "{:.3f} to {:.3f}".format(*point.spread) if point.spread else ""
        return (
            f"{point.threshold:.3f}",
            "set in the study file" if point.fixed else spread,
            shown(point.sensitivity),
            shown(point.specificity),
        )

    if thresholds.strata is None:
        yield from ((point.rule, *cells(point)) for point in thresholds.overall)
    for name, stratum in (thresholds.strata or {}).items():
        yield from ((point.rule, name, *cells(point)) for point in stratum.points)


def _strata(evidence: Evidence, thresholds: Thresholds, metrics: dict[str, float]) -> Table:
    trained, seen = thresholds.strata or {}, evidence.strata()
    rows = []
    for name in {**trained, **seen}:
        members = seen.get(name, np.zeros(len(evidence.risk), bool))
        outcome, risk, patients = evidence.of(members)
        known = ~np.isnan(risk)
        auc = auc_interval(outcome[known], risk[known], patients[known])
        metrics |= flat(f"stratum.{name}.auc", auc)
        stratum = trained.get(name)
        if stratum is None or not stratum.points:
            status = f"Abstains. {thresholds.why_not(name)}"
        else:
            status = "Served" if auc.low > 0.5 else "Served, unproven"
            status += ", with the overall thresholds" if stratum.borrowed else ""
        rows.append(
            (
                name,
                f"{stratum.positives} / {stratum.negatives}" if stratum else "0 / 0",
                shown(stratum.auc) if stratum else "n/a",
                "{} / {}".format(*patients_by_outcome(outcome, patients)),
                f"{auc:.2f}",
                status,
            )
        )
    header = ("Stratum", "Training", "Out-of-fold AUC", "Validation", "Validation AUC", "Status")
    caption = (
        "Strata, with positive / negative patients. A served stratum is unproven unless its "
        "AUC interval lies above 0.5."
    )
    return Table(caption=caption, header=header, rows=tuple(rows))


def _risks(evidence: Evidence, thresholds: Thresholds) -> Figure:
    known = ~np.isnan(evidence.risk)
    groups = evidence.strata() or {"all cases": known}
    largest = sorted(groups, key=lambda name: -groups[name].sum())[:_MOST_DRAWN]
    groups = {name: rows & known for name, rows in groups.items() if name in largest}
    fig, ax = figures.new_figure(figures.WIDE, 1.2 + 0.9 * len(groups))
    numbers, labels, marks = [], [], {}
    for place, (name, rows) in enumerate(groups.items()):
        for outcome, label, colour, offset in (
            (False, "negative", figures.NEGATIVE, -0.2),
            (True, "positive", figures.POSITIVE, 0.2),
        ):
            risk: Floats = evidence.risk[rows & (evidence.cases.outcome == outcome)]
            if not len(risk):
                continue
            box = ax.boxplot(
                risk,
                positions=[place + offset],
                widths=0.3,
                orientation="horizontal",
                patch_artist=True,
                manage_ticks=False,
                boxprops={"facecolor": (colour, 0.35), "edgecolor": colour},
                medianprops={"color": figures.INK},
                whiskerprops={"color": colour},
                capprops={"color": colour},
                flierprops={"markersize": 3, "markeredgecolor": colour},
            )
            marks[label] = box["boxes"][0]
            numbers.append((name, label, len(risk), *np.quantile(risk, [0, 0.25, 0.5, 0.75, 1])))
        labels.append(figures.shorten(name, 24))
        if (served := thresholds.of(name)) is None:
            labels[-1] += "\n(abstains)"
        else:
            threshold, span = served[thresholds.rules[0]], (place - 0.45, place + 0.45)
            marks["threshold"] = ax.vlines(threshold, *span, figures.INK, "dashed", zorder=4)
    ax.set_yticks(range(len(groups)), labels)
    ax.set(xlabel="Risk", xlim=(-0.01, 1.01), ylim=(len(groups) - 0.5, -0.5))
    fig.legend(marks.values(), marks.keys(), loc="outside upper right", ncols=3, **figures.LEGEND)
    columns = ["stratum", "outcome", "cases", "minimum", "q1", "median", "q3", "maximum"]
    caption = "Risks of the validation cases by outcome. A box holds the middle half."
    if len(evidence.strata()) > len(groups):
        caption += f" These are the {len(groups)} largest strata."
    return figures.finish(fig, "risks", caption, pd.DataFrame(numbers, columns=columns))
