"""The section of `stepwise`."""

import pandas as pd

from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.screening import SIGNIFICANT
from thyroflow.tasks.learners.stepwise import ENTER, REMOVE, StepwiseFindings
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import p_value, table
from thyroflow.tasks.report.learners.formula import equation_blocks
from thyroflow.tasks.report.learners.odds_ratios import odds_ratio_tables
from thyroflow.tasks.report.sections import Section, Table, Text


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
