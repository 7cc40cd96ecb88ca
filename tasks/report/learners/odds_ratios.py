"""The table of single and adjusted odds ratios."""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.evaluation.estimate import Z, two_sided_p
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.odds_ratios import LogOdds, log_odds_ratios
from thyroflow.tasks.learners.preparation import prepare
from thyroflow.tasks.learners.screening import anova, column_numbers, strongest
from thyroflow.tasks.report.figures import MOST_ROWS, of_all, p_value, table
from thyroflow.tasks.report.sections import Table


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
