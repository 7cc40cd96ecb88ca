"""The joint model of `lasso-nomogram`, and its nomogram."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval
from thyroflow.tasks.learners.design import Design, Term
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.nomogram import Nomogram, NomogramModel
from thyroflow.tasks.learners.preparation import Preparation, Prepared
from thyroflow.tasks.learners.screening import SIGNIFICANT, column_numbers
from thyroflow.tasks.report.figures import p_value, table
from thyroflow.tasks.report.learners.formula import (
    calibrated,
    coding,
    conventions,
    equation_blocks,
    in_units,
    recalibration,
    written,
)
from thyroflow.tasks.report.learners.rulers import Ruler, draw_nomogram, number_ruler
from thyroflow.tasks.report.sections import Figure, Section, Table, Text

_TITLE = "The nomogram"
_MOST_RULERS = 14
"""What a printed page holds."""


def nomogram_section(
    nomogram: Nomogram, model: NomogramModel, design: Design, out_of_fold: OutOfFold
) -> Section:
    blocks: list[Text | Table | Figure] = []
    if not model.inputs:
        blocks += equation_blocks(model)
    elif not design.is_feature.any() and len(model.inputs) <= _MOST_RULERS:
        # Columns of the user's own table are read off more easily than a score made of them.
        assert isinstance(model.estimator, Linear)
        linear = calibrated(model.estimator, model.calibration)
        blocks += [*equation_blocks(model), *_drawing(nomogram.signature.selected, linear)]
    else:
        blocks += _with_rad_score(nomogram, model)
    if out_of_fold.compared:
        blocks.append(_side_by_side(design, out_of_fold))
    return Section(title=_TITLE, blocks=tuple(blocks))


def _with_rad_score(nomogram: Nomogram, model: NomogramModel) -> list[Text | Table | Figure]:
    covariates, signature = nomogram.covariates, nomogram.signature
    linear = calibrated(nomogram.joint, model.calibration)
    x = np.column_stack([covariates.x, signature.formula.score(signature.selected.x)])
    both = covariates.preparation.join(Preparation.unchanged([Term("Rad-score")]))
    used = np.flatnonzero(linear.coefficients)
    prepared = Prepared(both, np.arange(len(both.terms)), x).keep(used)
    linear = Linear(linear.intercept, linear.coefficients[used])

    count = len(covariates.preparation.columns)
    text = f"Covariates that passed the screen (ANOVA, p < {SIGNIFICANT}): {count}. "
    if nomogram.joint.coefficients[-1]:
        text += "The Rad-score's weight was learnt from scores that each came from a fold without "
        text += "the case, so that it is not overweighted."
    else:
        text += "The Rad-score added nothing to them and was left out."
    blocks: list[Text | Table | Figure] = [
        Text(text=text + recalibration(model.calibration)),
        written("log odds", prepared.preparation.names, in_units(prepared.preparation, linear)),
    ]
    if count:
        if coded := coding(covariates.preparation).strip():
            blocks.append(Text(text=coded))
        blocks.append(conventions(covariates.preparation))
    if len(prepared.preparation.columns) > _MOST_RULERS:
        return [*blocks, Text(text=f"A nomogram has room for {_MOST_RULERS} predictors, not more.")]
    return [*blocks, *_drawing(prepared, linear)]


def _drawing(prepared: Prepared, linear: Linear) -> list[Figure | Table]:
    preparation = prepared.preparation
    equation, column = in_units(preparation, linear), column_numbers(preparation.terms)
    values = prepared.x * preparation.scale + preparation.centre
    spans = np.abs(equation.coefficients) * np.ptp(values, axis=0)
    rulers = []
    for number, name in enumerate(preparation.columns):
        own = np.flatnonzero(column == number)
        weights, seen = equation.coefficients[own], values[:, own[0]]
        if name in preparation.levels:
            by_level = {preparation.terms[at].level: equation.coefficients[at] for at in own}
            levels = preparation.levels[name]
            adds = np.array([by_level.get(level, 0.0) for level in levels])
            rulers.append(_category_ruler(name, levels, adds))
        elif grades := preparation.grades.get(name):
            rulers.append(_category_ruler(name, grades, weights[0] * np.arange(len(grades))))
        elif np.isin(seen, (0, 1)).all():
            rulers.append(_category_ruler(name, ("0", "1"), np.append(0, weights)))
        else:
            marks = max(4, round(16 * spans[own[0]] / spans.max()))
            rulers.append(number_ruler(name, seen.min(), seen.max(), weights[0], marks))
    figure = draw_nomogram(rulers, equation.intercept)
    crowded = {ruler.name for ruler in rulers if ruler.step is None and len(ruler.labels) > 3}
    rows = tuple(row for row in figure.numbers.rows if row[0] in crowded)
    caption = "Points of the categories, where a ruler may lack room to name them all."
    listed = Table(caption=caption, header=("column", "category", "points"), rows=rows)
    return [figure, listed] if rows else [figure]


def _category_ruler(name: str, levels: tuple[str, ...], adds: Floats) -> Ruler:
    order = np.argsort(adds, kind="stable")
    return Ruler(name, [levels[at] for at in order], adds[order])


def _side_by_side(design: Design, out_of_fold: OutOfFold) -> Table:
    outcome, patients, own = design.outcome, design.patients, out_of_fold.risk
    rows = []
    for name, risk in {"nomogram": own, **out_of_fold.compared}.items():
        gain = auc_difference(outcome, own, risk, patients)
        against = ("", "") if risk is own else (f"{gain:.3f}", p_value(gain.p))
        brier = float(np.mean((risk - outcome) ** 2))
        rows.append((name, f"{auc_interval(outcome, risk, patients):.3f}", brier, *against))
    heads = ["model", "AUC", "Brier score", "the nomogram's gain in AUC", "DeLong p"]
    caption = "The three models out of fold, with 95% intervals."
    return table(caption, pd.DataFrame(rows, columns=heads))
