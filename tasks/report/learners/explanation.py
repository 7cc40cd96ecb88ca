"""How much each column moves the risk: in one case, and over the training cases."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.extractor import EMBEDDING
from thyroflow.tasks.core.regression import expit
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.learners.consensus.model import ConsensusModel
from thyroflow.tasks.learners.screening import column_numbers
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import (
    GREY,
    NEGATIVE,
    POSITIVE,
    finish,
    of_all,
    row_figure,
    shorten,
    table,
)
from thyroflow.tasks.report.sections import Figure, Section, Table, Text
from thyroflow.tasks.scoring.contributions import Contributions
from thyroflow.tasks.scoring.feature_words import in_words

_TITLE = "What pushed the risk up or down"
_SHOWN = 15
_CASES, _MOST_IMPORTANT = 200, 20


def contribution_sections(model: TableModel, profile: Profile, case: Dataset) -> list[Section]:
    (risk,) = model.predict(case).risk
    if np.isnan(risk):
        text = "The model gives no risk: it needs a value that is blank or is a new category."
        return [Section(title=_TITLE, blocks=(Text(text=text),))]
    if not model.inputs:
        text = f"The model kept no column, so every case has a risk of {risk:.1%}."
        return [Section(title=_TITLE, blocks=(Text(text=text),))]

    found = Contributions.of(model, profile, case)
    (start,) = expit(np.array([found.start]))
    is_average = abs(start - profile.risk.mean) < 5e-4
    origin = "The training patients' average risk is" if is_average else "The model starts from"
    text = (
        f"{origin} {start:.1%}, or {shown(found.start)} in log odds. This case's values add "
        f"{shown(found.parts.sum())}, for a risk of {risk:.1%}. The bars show how the model weighs "
        "them, not what causes disease."
    )
    blocks = (
        Text(text=text),
        *_by_family(model, found.parts),
        _bars(model.inputs, case, found.parts),
    )
    return [Section(title=_TITLE, blocks=blocks)]


def _by_family(model: TableModel, pushes: Floats) -> list[Table]:
    """One of a hundred textures means little to a clinician, but its family does."""
    if not isinstance(model, ConsensusModel) or len(set(model.families.values())) < 2:
        return []
    family = pd.Index([model.families[column] for column in model.inputs], name="family")
    grouped = pd.Series(pushes, family).groupby("family")
    sums = pd.DataFrame({"columns": grouped.size(), "change in log odds": grouped.sum()})
    sums = sums.sort_values("change in log odds", key=np.abs, ascending=False).reset_index()
    return [table("The parts, added up by family. A positive change raises the risk.", sums)]


def _bars(columns: Sequence[str], case: Dataset, pushes: Floats) -> Figure:
    cells = case.table[list(columns)].iloc[0]
    values = ["blank" if pd.isna(x) else x if isinstance(x, str) else f"{x:.4g}" for x in cells]
    numbers = pd.DataFrame({"column": columns, "value": values, "log odds": pushes})
    channels = numbers["column"].isin([n for n in case.features if n.startswith(EMBEDDING)])
    if channels.any():
        whole = ["the encoder's embedding", f"{channels.sum():,} values", pushes[channels].sum()]
        numbers = pd.concat([numbers[~channels], pd.DataFrame([whole], columns=numbers.columns)])
    numbers = numbers.sort_values("log odds", key=np.abs, ascending=False, kind="stable")
    count = np.clip(np.count_nonzero(numbers["log odds"]), 1, _SHOWN)
    count += count == len(numbers) - 1
    top, rest = numbers[:count], numbers[count:]
    labels = [
        f"{shorten(in_words(column, case.features), 66)} = {shorten(value, 13)}"
        for column, value in zip(top["column"], top["value"], strict=True)
    ]
    lengths = list(top["log odds"])
    if len(rest):
        labels.append(f"the other {len(rest):,} together")
        lengths.append(rest["log odds"].sum())

    fig, ax = row_figure(labels, "Change in log odds: left lowers the risk, right raises it")
    colours = [POSITIVE if length > 0 else NEGATIVE for length in lengths]
    bars = ax.barh(range(len(labels)), lengths, height=0.65, color=colours)
    texts = [shown(length) if round(length, 2) else "0" for length in lengths]
    ax.bar_label(bars, texts, padding=3, fontsize=8)
    ax.axvline(0, color=GREY, linewidth=0.8)
    reach = 1.15 * max(0.1, *map(abs, lengths))
    ax.set_xlim(-reach, reach)
    return finish(fig, "contributions", "Each column's part in this case's risk.", numbers)


def importance_section(description: str, model: TableModel, x: Floats) -> Section:
    """`x` is the prepared training cases."""
    preparation, columns = model.preparation, model.inputs
    method = Text(
        text=f"{description}. It reads {len(columns)} columns. Its scores become risks by Platt's "
        f"scaling, learnt on the out-of-fold scores, with a slope of {model.calibration.slope:.2f}."
    )
    if not columns:
        return Section(title="The model", blocks=(method,))
    x, column = x[:: -(-len(x) // _CASES)], column_numbers(preparation.terms)
    risk, typical = model.calibration.apply(model.score(x)), preparation.typical()
    shifts = np.empty(len(columns))
    for number in range(len(columns)):
        without = model.score(np.where(column == number, typical, x))
        shifts[number] = np.abs(model.calibration.apply(without) - risk).mean()

    numbers = pd.DataFrame({"column": columns, "mean change in risk": shifts})
    numbers = numbers.iloc[np.argsort(-shifts, kind="stable")]
    top = numbers[:_MOST_IMPORTANT]
    fig, ax = row_figure(list(top["column"]), "Mean change in risk")
    ax.barh(range(len(top)), top["mean change in risk"], height=0.65)
    caption = (
        "How far a training case's risk moves when one column is set to its typical value. "
        "Columns that say the same share the credit."
    )
    caption += of_all(len(top), len(columns), "that move it most")
    return Section(title="The model", blocks=(method, finish(fig, "importance", caption, numbers)))
