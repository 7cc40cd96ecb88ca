"""The sections of `logistic`."""

import numpy as np
import pandas as pd

from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.ridge import MeanFit
from thyroflow.tasks.report.figures import BLUE, GREY, INK, MOST_ROWS, finish, of_all, row_figure
from thyroflow.tasks.report.learners.formula import equation_blocks, model_equation
from thyroflow.tasks.report.learners.odds_ratios import odds_ratio_tables
from thyroflow.tasks.report.sections import Figure, Section, Text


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
