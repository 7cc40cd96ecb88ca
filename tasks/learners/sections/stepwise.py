"""The section of `stepwise`."""

from collections.abc import Mapping

import pandas as pd

from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.screening import SIGNIFICANT
from thyroflow.tasks.learners.sections.formula import equation_blocks
from thyroflow.tasks.learners.sections.odds_ratios import odds_ratio_tables
from thyroflow.tasks.learners.selection import ENTER, REMOVE
from thyroflow.tasks.learners.stepwise import Selection
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import p_value, table
from thyroflow.tasks.report.sections import Section, Table, Text


def stepwise_section(
    selection: Selection, model: TableModel, design: Design, shares: Mapping[str, float]
) -> Section:
    """`shares` is the share of folds whose own selection kept each column."""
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
