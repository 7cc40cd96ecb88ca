"""A linear model written out in the columns' own units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import table
from thyroflow.tasks.report.sections import Section, Table, Text

_MOST_TERMS = 100
_RISK = "The risk is 1 / (1 + exp(−log odds))."


def in_units(preparation: Preparation, linear: Linear) -> Linear:
    per_unit = linear.coefficients / preparation.scale
    return Linear(float(linear.intercept - per_unit @ preparation.centre), per_unit)


def calibrated(linear: Linear, calibration: PlattScaling) -> Linear:
    intercept = calibration.intercept + calibration.slope * linear.intercept
    return Linear(intercept, calibration.slope * linear.coefficients)


def written(result: str, names: Sequence[str], linear: Linear) -> Text:
    terms = (
        f" {'−' if weight < 0 else '+'} {abs(weight):.7g} × [{name}]"
        for name, weight in zip(names, linear.coefficients, strict=True)
    )
    return Text(text=f"{result} = {shown(linear.intercept, '.7g')}{''.join(terms)}")


def model_equation(model: TableModel) -> Linear:
    assert isinstance(model.estimator, Linear)
    return in_units(model.preparation, calibrated(model.estimator, model.calibration))


def equation_blocks(model: TableModel) -> list[Text | Table]:
    """All that is needed to work the model's risk out by hand."""
    preparation = model.preparation
    if not preparation.terms:
        return [Text(text="No column was kept, so every case gets the training prevalence.")]
    if len(preparation.terms) > _MOST_TERMS:
        text = f"The equation has {len(preparation.terms):,} terms, too many to print."
        return [Text(text=text + recalibration(model.calibration))]
    return [
        written("log odds", preparation.names, model_equation(model)),
        Text(text=_RISK + coding(preparation) + recalibration(model.calibration)),
        conventions(preparation),
    ]


def recalibration(calibration: PlattScaling) -> str:
    if calibration == PlattScaling():
        return ""
    direction = "extreme" if calibration.slope < 1 else "cautious"
    return (
        f" Out of fold the fitted log odds were too {direction}, so the model multiplies them by "
        f"{calibration.slope:.2f} and has a new intercept. Its equation includes both."
    )


def conventions(preparation: Preparation) -> Table:
    """Numbers are text here, so that a page keeps their digits."""

    def digits(values: Floats) -> list[str]:
        return [shown(value, ".7g") for value in values]

    frame = pd.DataFrame({"term": preparation.names, "if blank": digits(preparation.fill)})
    caption = "What a blank counts as."
    if (held := np.isfinite(preparation.low)).any():
        frame["lowest"] = np.where(held, digits(preparation.low), "")
        frame["highest"] = np.where(held, digits(preparation.high), "")
        caption += " A measured feature beyond its training range counts as the end of that range."
    return table(caption, frame)


def coding(preparation: Preparation) -> str:
    """How categories and grades enter an equation, which is wrong by hand without it."""
    text = "".join(
        f" [{column}] is {', '.join(f'{place} for {grade}' for place, grade in enumerate(grades))}."
        for column, grades in preparation.grades.items()
    )
    if any(term.level is not None for term in preparation.terms):
        text += " A term such as [column=category] is 1 for that category and otherwise 0."
    return text


def given_equation_section(model: TableModel, risks: Floats) -> Section:
    text = f"{_RISK}{coding(model.preparation)} The equation comes from the study file and "
    text += "was neither refitted nor recalibrated. It gives no risk for a case with a blank"
    missing = int(np.isnan(risks).sum())
    text += f", which left out {missing} of {len(risks)} training cases." if missing else "."
    equation = written("log odds", model.preparation.names, model_equation(model))
    return Section(title="The equation", blocks=(equation, Text(text=text)))
