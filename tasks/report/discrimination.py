"""ROC curves, beside the champion and simpler models."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval, fold_aucs
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.roc import roc
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.sections import Cell, Figure, Section, Table, Text, Topic, flat


@dataclass(frozen=True)
class _Split:
    name: str
    prefix: str
    """Of its metrics."""
    cases: Labelled
    risk: Floats
    served: Bools
    others: Mapping[str, Floats]


def discrimination(
    evidence: Evidence,
    training: Labelled | None,
    out_of_fold: OutOfFold | None,
    thresholds: Thresholds,
) -> Topic:
    others = dict(evidence.compared)
    if evidence.champion:
        others["champion"] = evidence.champion.risk
    splits = [_Split("validation", "", evidence.cases, evidence.risk, evidence.served, others)]
    text = (
        "The AUC is the chance that a positive case gets a higher risk than a negative one: "
        "0.5 is a coin toss and 1 is perfect."
    )
    metrics: dict[str, float] = {}
    if training is not None and out_of_fold is not None:
        served = ~np.isnan(out_of_fold.risk)
        if training.data.strata is not None:
            served &= np.array([thresholds.of(name) is not None for name in training.data.strata])
        risk, compared = out_of_fold.risk, out_of_fold.compared
        splits.append(_Split("out of fold", "out_of_fold.", training, risk, served, compared))
        risks, folds = out_of_fold.risks[:, served], out_of_fold.folds[:, served]
        each = fold_aucs(training.outcome[served], risks, folds)
        if len(each := each[~np.isnan(each)]) > 1:
            metrics["out_of_fold.auc.fold_mean"] = float(each.mean())
            text += (
                f" In training, its mean over {len(each):,} folds is {each.mean():.3f} "
                f"(SD {each.std(ddof=1):.3f})."
            )

    drawn, rows = [], list[tuple[Cell, ...]]()
    for split in splits:
        if len(set(split.cases.outcome[split.served])) == 2:
            drawn.append(_curves(split))
            rows += _compare(split, metrics)
    header: tuple[str, ...] = ("Cases", "Model", "n", "AUC", "This version minus it", "p")
    caption = "On the cases that this version serves."
    if any(split.others for split in splits):
        caption += " Comparisons are paired DeLong tests."
    else:
        header, rows = header[:4], [row[:4] for row in rows]
    if evidence.champion:
        caption += f" The champion is version {evidence.champion.version}."
    tables = [Table(caption=caption, header=header, rows=tuple(rows))] if rows else []
    if len(drawn) < len(splits):
        text += " A curve needs served cases of both outcomes."
    return Topic(
        Section(title="Discrimination", blocks=(Text(text=text), *drawn, *tables)), metrics
    )


def _compare(split: _Split, metrics: dict[str, float]) -> list[tuple[Cell, ...]]:
    outcome, patients, rows = split.cases.outcome, split.cases.patients, split.served
    own = auc_interval(outcome[rows], split.risk[rows], patients[rows])
    metrics |= flat(f"{split.prefix}auc", own)
    table: list[tuple[Cell, ...]] = [
        (split.name, "this version", int(rows.sum()), f"{own:.3f}", "", "")
    ]
    for name, other in split.others.items():
        rows = split.served & ~np.isnan(other)
        auc = auc_interval(outcome[rows], other[rows], patients[rows])
        change = auc_difference(outcome[rows], split.risk[rows], other[rows], patients[rows])
        key = f"{split.prefix}compared.{name}"
        metrics |= flat(f"{key}.auc", auc) | flat(f"{key}.gain", change) | {f"{key}.p": change.p}
        p = figures.p_value(change.p)
        table.append((split.name, name, int(rows.sum()), f"{auc:.3f}", f"{change:.3f}", p))
    return table


def _curves(split: _Split) -> Figure:
    fig, ax = figures.new_figure(height=4.5)
    ax.plot([0, 1], [0, 1], color=figures.GREY, linewidth=0.8, linestyle=":")
    numbers = []
    for index, (name, risk) in enumerate({"this version": split.risk, **split.others}.items()):
        rows = split.served & ~np.isnan(risk)
        outcome = split.cases.outcome[rows]
        if len(set(outcome)) < 2:
            continue
        curve = roc(outcome, risk[rows])
        auc = auc_interval(outcome, risk[rows], split.cases.patients[rows])
        ax.plot(
            1 - curve.specificity,
            curve.sensitivity,
            label=f"{figures.shorten(name, 24)}: {auc:.2f}",
            linewidth=1.2 if index else 2,
            linestyle=("--", "-.", ":")[(index - 1) % 3] if index else "-",
            zorder=2 if index else 3,
        )
        columns = {"sensitivity": curve.sensitivity, "specificity": curve.specificity}
        numbers.append(pd.DataFrame({"model": name, "threshold": curve.thresholds, **columns}))
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    ax.set_title(split.name.capitalize(), fontsize=11)
    ax.legend(title="AUC (95% interval)", loc="lower right", **figures.LEGEND)
    whom = "training cases, each from models that never saw its patient"
    caption = f"ROC curve of the {whom if split.prefix else 'validation cases'}."
    return figures.finish(fig, f"roc-{split.name.replace(' ', '-')}", caption, pd.concat(numbers))
