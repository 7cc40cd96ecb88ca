"""How the Rad-score was made, and how it divides the outcomes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Labelled
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.nomogram import NomogramModel
from thyroflow.tasks.learners.screening import SIGNIFICANT
from thyroflow.tasks.learners.signature import INNER_FOLDS, Signature
from thyroflow.tasks.report.figures import (
    BLUE,
    GREY,
    INK,
    MOST_ROWS,
    NEGATIVE,
    POSITIVE,
    finish,
    new_figure,
    of_all,
    p_value,
    row_figure,
)
from thyroflow.tasks.report.learners.formula import conventions, in_units, written
from thyroflow.tasks.report.sections import Figure, Section, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLE = "The Rad-score"


def signature_section(signature: Signature, pool: Design, out_of_fold: Floats) -> Section:
    """`pool` is what the LASSO could choose from."""
    selected, passed = signature.selected.preparation, len(signature.screened.positions)
    method = Text(
        text=f"Of {len(pool.terms):,} features, {passed:,} passed the screen (ANOVA, p < "
        f"{SIGNIFICANT}), and the LASSO kept {len(selected.terms)}. Its λ had the least deviance "
        f"in {INNER_FOLDS}-fold cross-validation, with the screen repeated in every fold."
    )
    if not passed:
        return Section(title=_TITLE, blocks=(method,))
    curves = (_deviance(signature), _paths(signature))
    if not selected.terms:
        return Section(title=_TITLE, blocks=(method, *curves))
    blocks = (
        method,
        *curves,
        _coefficients(signature),
        written("Rad-score", selected.names, in_units(selected, signature.formula)),
        conventions(selected),
        _violins(out_of_fold, pool.outcome, "out-of-fold"),
    )
    return Section(title=_TITLE, blocks=blocks)


def rad_score_sections(model: NomogramModel, cases: Labelled) -> list[Section]:
    """About the validation cases, where the model uses the Rad-score."""
    if not model.signature.inputs or not set(model.signature.inputs) <= set(model.inputs):
        return []
    figure = _violins(model.rad_score(cases.data), cases.outcome, "validation")
    return [Section(title="Rad-score of the validation cases", blocks=(figure,))]


def _along_penalties(ax: "Axes", signature: Signature, ylabel: str) -> None:
    logs = np.log(signature.penalties)
    ax.axvline(logs[signature.best], color=INK, linestyle="--", linewidth=1)
    ax.set(xlabel="log λ", ylabel=ylabel)
    marked = np.unique(np.linspace(0, len(logs) - 1, 8).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(logs[marked], map(str, np.count_nonzero(signature.path[marked], axis=1)))
    top.set_xlabel("Non-zero coefficients")
    top.tick_params(color=GREY, labelsize=9)
    top.spines["top"].set_color(GREY)


def _deviance(signature: Signature) -> Figure:
    mean = signature.deviances.mean(axis=1)
    error = signature.deviances.std(axis=1, ddof=1) / np.sqrt(INNER_FOLDS)
    fig, ax = new_figure()
    ax.errorbar(np.log(signature.penalties), mean, error, fmt="o", ms=3, color=BLUE, ecolor=GREY)
    _along_penalties(ax, signature, "Binomial deviance")
    numbers = pd.DataFrame({"lambda": signature.penalties, "deviance": mean, "error": error})
    numbers["non-zero"] = np.count_nonzero(signature.path, axis=1)
    caption = (
        "Cross-validated deviance with its standard error. The dashed line marks the chosen λ, "
        f"{signature.penalties[signature.best]:.3g}."
    )
    return finish(fig, "lasso-deviance", caption, numbers)


def _paths(signature: Signature) -> Figure:
    fig, ax = new_figure()
    ever = np.flatnonzero(signature.path.any(axis=0))
    path = signature.path * signature.screened.x.std(axis=0)
    for at in ever:
        left_out = {} if signature.path[signature.best, at] else {"color": GREY, "alpha": 0.4}
        ax.plot(np.log(signature.penalties), path[:, at], lw=1.2, **left_out)  # type: ignore[arg-type]
    _along_penalties(ax, signature, "Coefficient per standard deviation")
    names = signature.screened.preparation.keep(ever).names
    numbers = pd.DataFrame(
        np.column_stack([signature.penalties, path[:, ever]]), columns=["lambda", *names]
    )
    caption = "Coefficient paths. Those in colour are not zero at the chosen λ."
    return finish(fig, "lasso-paths", caption, numbers)


def _coefficients(signature: Signature) -> Figure:
    preparation = signature.selected.preparation
    weights = signature.formula.coefficients * signature.selected.x.std(axis=0)
    names, top = preparation.names, np.argsort(-np.abs(weights), kind="stable")[:MOST_ROWS]
    fig, ax = row_figure([names[at] for at in top], "Coefficient per standard deviation")
    colours = [POSITIVE if weight > 0 else NEGATIVE for weight in weights[top]]
    ax.barh(range(len(top)), weights[top], height=0.65, color=colours)
    ax.axvline(0, color=GREY, linewidth=0.8)
    per_unit = in_units(preparation, signature.formula).coefficients
    numbers = pd.DataFrame({"feature": names, "per SD": weights, "per unit": per_unit})
    caption = "The features of the Rad-score." + of_all(len(top), len(names), "largest")
    return finish(fig, "rad-score-features", caption, numbers)


def _violins(rad_score: Floats, outcome: Bools, cases: str) -> Figure:
    """`cases` says which these are: out-of-fold or validation."""
    from scipy.stats import mannwhitneyu

    samples = {"negative": rad_score[~outcome], "positive": rad_score[outcome]}
    fig, ax = new_figure()
    rows = []
    for at, ((name, x), colour) in enumerate(
        zip(samples.items(), (NEGATIVE, POSITIVE), strict=True)
    ):
        if not len(x):
            continue
        if np.ptp(x):
            ax.violinplot(x, [at], widths=0.75, showextrema=False, facecolor=(colour, 0.45))
        lower, median, upper = np.percentile(x, [25, 50, 75])
        ax.vlines(at, lower, upper, color=INK, linewidth=4)
        ax.plot(at, median, "o", color="white", markeredgecolor=INK, markersize=5)
        rows.append((name, len(x), lower, median, upper))
    ax.set_xticks([0, 1], [f"{name} (n = {len(x)})" for name, x in samples.items()])
    ax.set(xlim=(-0.6, 1.6), xlabel="Outcome", ylabel="Rad-score")
    p = float(mannwhitneyu(*samples.values()).pvalue) if len(rows) == 2 else np.nan
    numbers = pd.DataFrame(rows, columns=["outcome", "cases", "25%", "median", "75%"])
    caption = (
        f"The {cases} Rad-scores by outcome, with median and quartiles. "
        f"Mann-Whitney p: {p_value(p)}."
    )
    return finish(fig, f"rad-score-{cases}", caption, numbers.assign(**{"Mann-Whitney p": p}))
