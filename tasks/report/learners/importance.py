"""What a model without coefficients leans on."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.learners.screening import column_numbers
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import finish, of_all, row_figure
from thyroflow.tasks.report.sections import Section, Text

_CASES, _SHOWN = 200, 20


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
    risk, typical = model.calibration.apply(model.estimator.score(x)), preparation.typical()
    shifts = np.empty(len(columns))
    for number in range(len(columns)):
        without = model.estimator.score(np.where(column == number, typical, x))
        shifts[number] = np.abs(model.calibration.apply(without) - risk).mean()

    numbers = pd.DataFrame({"column": columns, "mean change in risk": shifts})
    numbers = numbers.iloc[np.argsort(-shifts, kind="stable")]
    top = numbers[:_SHOWN]
    fig, ax = row_figure(list(top["column"]), "Mean change in risk")
    ax.barh(range(len(top)), top["mean change in risk"], height=0.65)
    caption = (
        "How far a training case's risk moves when one column is set to its typical value. "
        "Columns that say the same share the credit."
    )
    caption += of_all(len(top), len(columns), "that move it most")
    return Section(title="The model", blocks=(method, finish(fig, "importance", caption, numbers)))
