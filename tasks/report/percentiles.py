"""Where one case lies among the training cases."""

import math
from collections.abc import Sequence

import pandas as pd

from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.evaluation.profile import CategoryProfile, NumberProfile, Profile
from thyroflow.tasks.report.sections import Cell, Section, Table, Text
from thyroflow.tasks.scoring.feature_words import in_words

_MOST_ROWS = 30


def percentiles_section(
    profile: Profile, case: Dataset, columns: Sequence[str], risk: float
) -> Section:
    blocks: list[Text | Table] = []
    if profile.risk.count and not math.isnan(risk):
        text = (
            f"Its risk of {risk:.3f} is higher than that of about "
            f"{profile.risk.percentile(risk):.0f}% of the {profile.risk.count:,} training cases, "
            f"whose median is {profile.risk.median:.3f}."
        )
        blocks.append(Text(text=text))
    placed = [
        _place(
            in_words(name, case.features),
            profile.columns[name],
            case.table[name].iloc[0],
            profile.cases,
        )
        for name in columns
        if name in profile.columns
    ]
    caption = "This case's inputs among the training cases."
    if len(placed) > _MOST_ROWS:
        caption += f" Of {len(placed):,}, these are the {_MOST_ROWS} least usual."
        placed = sorted(placed, key=lambda pair: pair[0])[:_MOST_ROWS]
    if placed:
        header = ("Input", "This case", "Where it stands", "Training median (middle 90%)")
        blocks.append(Table(caption=caption, header=header, rows=tuple(row for _, row in placed)))
    return Section(title="Among the training patients", blocks=tuple(blocks))


def _place(
    name: str, column: NumberProfile | CategoryProfile, value: float | str | None, cases: int
) -> tuple[float, tuple[Cell, ...]]:
    """How usual the value is, from 0 to 1, and its row of the table."""
    usual = None
    if isinstance(column, NumberProfile) and column.count:
        usual = f"{column.median:.4g} ({column.quantiles[1]:.4g} to {column.quantiles[-2]:.4g})"
    if value is None or pd.isna(value):
        share = 1 - column.count / cases
        return share, (name, "blank", f"blank in {share:.0%} of training cases", usual)
    if not column.count:
        return 0, (name, str(value), "always blank in training", usual)
    if isinstance(column, CategoryProfile):
        share = column.counts.get(str(value), 0) / cases
        where = f"shared by {share:.0%} of training cases" if share else "never seen in training"
        return share, (name, str(value), where, usual)
    number = float(value)
    percentile = column.percentile(number)
    share, where = min(percentile, 100 - percentile) / 50, f"percentile {percentile:.0f}"
    if not column.minimum <= number <= column.maximum:
        where = f"{'below' if number < column.minimum else 'above'} every training case"
    elif (tied := column.tied_with(number) / cases) >= 0.1:
        share, where = tied, f"shared by {tied:.0%} of training cases"
    return share, (name, f"{number:.4g}", where, usual)
