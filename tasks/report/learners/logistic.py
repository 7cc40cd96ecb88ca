"""The sections of `logistic` and `stepwise`, with their single and adjusted odds ratios."""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.evaluation.estimate import Z, two_sided_p
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.odds_ratios import LogOdds, log_odds_ratios
from thyroflow.tasks.learners.preparation import prepare
from thyroflow.tasks.learners.ridge import MeanFit
from thyroflow.tasks.learners.screening import SIGNIFICANT, anova, column_numbers, strongest
from thyroflow.tasks.learners.stepwise import ENTER, REMOVE, StepwiseFindings
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import (
    BLUE,
    GREY,
    INK,
    MOST_ROWS,
    finish,
    of_all,
    p_value,
    row_figure,
    table,
)
from thyroflow.tasks.report.learners.formula import equation_blocks, model_equation
from thyroflow.tasks.report.sections import Figure, Section, Table, Text


def logistic_sections(design: Design, fit: MeanFit) -> list[Section]:
    method = Text(
        text=f"The model is the mean of {len(fit.coefficients):,} logistic fits, one for each fold "
        "of each repeat. A small penalty, ½Σβ², keeps rare categories from running away."
    )
    blocks = (method, *equation_blocks(fit.model))
    if not fit.model.inputs:
        return [Section(title="The logistic model", blocks=blocks)]
    return [
        Section(title="The logistic model", blocks=(*blocks, _spread(fit))),
        Section(title="Odds ratios", blocks=tuple(odds_ratio_tables(design, fit.model.inputs))),
    ]


def _spread(fit: MeanFit) -> Figure:
    mean = fit.coefficients.mean(axis=0)
    low, lower, upper, high = np.percentile(fit.coefficients, [2.5, 25, 75, 97.5], axis=0)
    names, equation = fit.model.preparation.names, model_equation(fit.model)
    numbers = pd.DataFrame(
        {"term": names, "mean": mean, "2.5%": low, "25%": lower, "75%": upper, "97.5%": high}
    ).assign(**{"in the equation": equation.coefficients})
    numbers.loc[len(numbers), ["term", "in the equation"]] = ["(intercept)", equation.intercept]

    top = np.argsort(-np.abs(mean), kind="stable")[:MOST_ROWS]
    top = top[np.argsort(-mean[top], kind="stable")]
    fig, ax = row_figure(
        [names[at] for at in top], "Log odds per standard deviation, or for a yes or a category"
    )
    rows = np.arange(len(top))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, low[top], high[top], color=BLUE, linewidth=1, label="95% of fits")
    ax.hlines(rows, lower[top], upper[top], color=BLUE, linewidth=5, label="middle half")
    ax.plot(mean[top], rows, "o", color="white", markeredgecolor=INK, markersize=5, label="mean")
    fig.legend(loc="outside upper right", ncols=3, frameon=False)
    caption = (
        "Spread of the coefficients over the fits. The fits share most of their patients, so this "
        "shows stability and is narrower than a confidence interval. The figure's CSV file has "
        "the whole equation."
    )
    return finish(fig, "coefficients", caption + of_all(len(top), len(names), "largest"), numbers)


def stepwise_section(findings: StepwiseFindings, model: TableModel, design: Design) -> Section:
    selection, shares = findings.selection, findings.shares
    offered = len({term.column for term in design.terms})
    method = Text(
        text=f"Of {offered:,} columns, {len(selection.screened):,} passed the screen (ANOVA, p < "
        f"{SIGNIFICANT}) and {len(model.inputs)} stayed after adding at p < {ENTER} and removing "
        f"at p > {REMOVE:.2f}. Selection flatters the p-values and odds ratios of what it keeps; "
        "the share of folds that kept a column shows how far to rely on it."
    )
    rows = []
    for number, step in enumerate(selection.steps, start=1):
        column, action = selection.screened[step.column], "added" if step.added else "removed"
        rows.append((number, column, action, p_value(step.p), f"{shares.get(column, 0):.0%}"))
    frame = pd.DataFrame(rows, columns=["step", "column", "action", "p", "folds that kept it"])
    steps: list[Table] = [table("The steps on all training patients.", frame)] if rows else []
    return Section(
        title="The stepwise model",
        blocks=(method, *steps, *equation_blocks(model), *odds_ratio_tables(design, model.inputs)),
    )


def odds_ratio_tables(design: Design, columns: Collection[str]) -> list[Table]:
    """One table, or none without columns."""
    outcome, patients, whole = design.outcome, design.patients, prepare(design)
    own = whole.keep(np.flatnonzero([term.column in columns for term in whole.preparation.terms]))
    if not own.preparation.terms:
        return []
    column = column_numbers(own.preparation.terms)
    listed = own.keep(np.flatnonzero(strongest(anova(own, outcome), column, MOST_ROWS)))
    preparation, column = listed.preparation, column_numbers(listed.preparation.terms)
    units = _round_units(preparation.scale)
    steps = units / preparation.scale

    singles: list[tuple[str, str]] = []
    for number in np.unique(column):
        fit = log_odds_ratios(listed.x[:, column == number], outcome, patients)
        singles += _cells(fit, steps[column == number])
    frame = pd.DataFrame(singles, columns=["single odds ratio", "p"])
    compared = [
        f"per {unit:g}" if level is None else f"against {preparation.levels[name][0]}"
        for (name, level), unit in zip(preparation.terms, units, strict=True)
    ]
    frame.insert(0, "compared", compared)
    frame.insert(0, "term", preparation.names)

    caption = "Odds ratios with 95% intervals, from unpenalised fits with blanks imputed."
    if len(np.unique(patients)) < len(patients):
        caption += " Intervals allow for patients with several cases."
    caption += of_all(len(preparation.columns), len(columns), "columns with the smallest p")
    if len(preparation.columns) == len(columns):
        adjusted = _cells(log_odds_ratios(listed.x, outcome, patients), steps)
        frame["adjusted odds ratio"], frame["adjusted p"] = zip(*adjusted, strict=True)
    else:
        caption += " There are too many to adjust each for the others."
    if (frame == "separated").any(axis=None):
        caption += " Separated: the term divides the outcomes perfectly, so no ratio is finite."
    if (frame == "collinear").any(axis=None):
        caption += " Collinear: the term can be worked out from others."
    return [table(caption, frame)]


def _round_units(deviations: Floats) -> Floats:
    """One, or a power of ten where a ratio per one would be unreadably near 1 or far from it."""
    usual = (deviations >= 0.3) & (deviations <= 30)
    return np.where(usual, 1.0, 10 ** np.round(np.log10(deviations)))


def _cells(fit: LogOdds, steps: Floats) -> Iterator[tuple[str, str]]:
    for at, step in enumerate(steps):
        if fit.separated[at] or fit.collinear[at]:
            yield "separated" if fit.separated[at] else "collinear", ""
            continue
        value, error = fit.value[at], fit.error[at]
        ratio, low, high = (_ratio(step * (value + z * error)) for z in (0, -Z, Z))
        yield f"{ratio} ({low} to {high})", p_value(two_sided_p(value / error))


def _ratio(log_odds: float) -> str:
    if abs(log_odds) >= math.log(999.5):
        return ">999" if log_odds > 0 else "<0.001"
    return f"{math.exp(log_odds):#.3g}".rstrip(".")
