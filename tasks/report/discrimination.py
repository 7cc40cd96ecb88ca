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
    judged = "cross-validation" if evidence.cross_validated else "validation"
    splits = [_Split(judged, "", evidence.cases, evidence.risk, evidence.served, others)]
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
    blocks = (Text(text=text), *drawn, *_by_stratum(evidence), *tables)
    return Topic(Section(title="Discrimination", blocks=blocks), metrics)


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
    models = {"this version": split.risk, **split.others}
    lines = {name: np.where(split.served, risk, np.nan) for name, risk in models.items()}
    whom = "training cases, each from models that never saw its patient"
    caption = f"ROC curve of the {whom if split.prefix else 'validation cases'}."
    return _draw(split.cases, lines, "model", split.name, caption)


def _by_stratum(evidence: Evidence) -> list[Figure]:
    strata = {
        name: rows
        for name, rows in evidence.strata().items()
        if len(set(evidence.cases.outcome[rows & ~np.isnan(evidence.risk)])) == 2
    }
    largest = sorted(strata, key=lambda name: -strata[name].sum())[: len(figures.COLOURS)]
    lines = {n: np.where(rows, evidence.risk, np.nan) for n, rows in strata.items() if n in largest}
    caption = "ROC curves of the validation cases in each stratum, served or not."
    caption += figures.of_all(len(lines), len(strata), "largest")
    return [_draw(evidence.cases, lines, "stratum", "by stratum", caption)] if lines else []


def _draw(
    cases: Labelled, lines: Mapping[str, Floats], kind: str, title: str, caption: str
) -> Figure:
    """A curve for each of `lines`, over the cases that are not NaN in it."""
    fig, ax = figures.roc_figure()
    numbers = []
    for index, (name, risk) in enumerate(lines.items()):
        rows = ~np.isnan(risk)
        outcome = cases.outcome[rows]
        if len(set(outcome)) < 2:
            continue
        curve = roc(outcome, risk[rows])
        auc = auc_interval(outcome, risk[rows], cases.patients[rows])
        ax.plot(
            1 - curve.specificity,
            curve.sensitivity,
            label=f"{figures.shorten(name, 24)}: {auc:.2f}",
            linewidth=1.2 if index else 2,
            linestyle=("--", "-.", ":")[(index - 1) % 3] if index else "-",
            zorder=2 if index else 3,
        )
        columns = {"sensitivity": curve.sensitivity, "specificity": curve.specificity}
        numbers.append(pd.DataFrame({kind: name, "threshold": curve.thresholds, **columns}))
    ax.set_title(title.capitalize(), fontsize=11)
    ax.legend(title="AUC (95% interval)", loc="lower right", **figures.LEGEND)
    return figures.finish(fig, f"roc-{title.replace(' ', '-')}", caption, pd.concat(numbers))
