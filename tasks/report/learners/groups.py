"""Each feature described by outcome or by the study's groups."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.learners.screening import SIGNIFICANT
from thyroflow.tasks.report.figures import MOST_ROWS, of_all, p_value, table
from thyroflow.tasks.report.sections import Section

_MIN_FOR_NORMALITY = 20
"""Under this, the test of kurtosis in D'Agostino and Pearson's K² does not hold."""


def group_sections(training: Labelled, columns: Sequence[str], by: str | None) -> list[Section]:
    """One section on those of `columns` that hold numbers, or none."""
    numbers = training.data.table[list(columns)].select_dtypes("number")
    if numbers.empty:
        return []
    groups = training.groups
    if groups is None:
        groups, by = np.where(training.outcome, "positive", "negative"), "outcome"
    members = {str(name): groups == name for name in np.unique(groups) if name}

    summaries, medians, normality = [], [], []
    for column in numbers.columns[:MOST_ROWS]:
        samples = {
            name: numbers[column][rows].dropna().to_numpy() for name, rows in members.items()
        }
        overall, pairs = anova_and_scheffe(samples)
        differing = [f"{a} and {b}: {p_value(p)}" for (a, b), p in pairs.items() if p < SIGNIFICANT]
        cells = map(_mean_and_deviation, samples.values())
        summaries.append((column, *cells, p_value(overall), "; ".join(differing) or "none"))
        medians.append((column, *map(_median_and_quartiles, samples.values())))
        normality.append((column, *(p_value(_normality(x)) for x in samples.values())))

    heads = ["feature", *(f"{name} (n = {rows.sum()})" for name, rows in members.items())]
    tests = ["ANOVA p", f"pairs with Scheffé p < {SIGNIFICANT}"]
    caption = "Mean ± SD in the training cases, each counted as independent."
    caption += of_all(len(summaries), numbers.shape[1], "features, the model's first")
    blocks = (
        table(caption, pd.DataFrame(summaries, columns=[*heads, *tests])),
        table("Median (quartiles) in the training cases.", pd.DataFrame(medians, columns=heads)),
        table(
            "D'Agostino-Pearson p in each group. A small p says that the values are not normal, "
            f"which ANOVA assumes. The test needs {_MIN_FOR_NORMALITY} cases.",
            pd.DataFrame(normality, columns=heads),
        ),
    )
    return [Section(title=f"Features by {by}", blocks=blocks)]


def anova_and_scheffe(samples: Mapping[str, Floats]) -> tuple[float, dict[tuple[str, str], float]]:
    """The p-values of one-way ANOVA and of Scheffé's test for each pair of groups."""
    from scipy.special import fdtrc

    samples = {name: x for name, x in samples.items() if len(x)}
    between, within = len(samples) - 1, sum(len(x) - 1 for x in samples.values())
    squares = sum(((x - x.mean()) ** 2).sum() for x in samples.values())
    if between < 1 or not squares:
        return np.nan, {}

    def p(explained: float) -> float:
        return float(fdtrc(between, within, explained / between / (squares / within)))

    grand = np.concatenate(list(samples.values())).mean()
    return p(sum(len(x) * (x.mean() - grand) ** 2 for x in samples.values())), {
        (a, b): p((x.mean() - y.mean()) ** 2 / (1 / len(x) + 1 / len(y)))
        for (a, x), (b, y) in combinations(samples.items(), 2)
    }


def _mean_and_deviation(x: Floats) -> str:
    """Blank for a group of one, whose mean would be a patient's own value."""
    return f"{shown(x.mean(), '.4g')} ± {x.std(ddof=1):.3g}" if len(x) > 1 else ""


def _median_and_quartiles(x: Floats) -> str:
    """Blank for a group under four, whose quartiles would give away each patient's value."""
    if len(x) < 4:
        return ""
    return "{} ({} to {})".format(*(shown(q, ".4g") for q in np.quantile(x, [0.5, 0.25, 0.75])))


def _normality(x: Floats) -> float:
    from scipy.stats import normaltest

    if len(x) < _MIN_FOR_NORMALITY or not np.ptp(x):
        return np.nan
    return float(normaltest(x - x.mean()).pvalue)
