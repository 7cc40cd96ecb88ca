"""A version's risks for its own cohort, for analysis elsewhere."""

from collections.abc import Sequence

import pandas as pd

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.results.evidence import Predictions
from thyroflow.flows.steps.tables import output_path, write_output
from thyroflow.registry.predictions import PredictionRecord, Side, predictions_of
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.report.columns import cells_in
from thyroflow.tasks.tables.columns import NODULE_ID
from thyroflow.tasks.tables.numerals import numeral


def predictions(
    study: StudySource,
    *,
    out: Location | None = None,
    version: int | None = None,
    home: Location | None = None,
) -> Predictions:
    """A row for each case of a version's cohort. Training cases have their out-of-fold risk.

    The rows are the result's `table`, and are written only if `out` is given.
    """
    context = StudyContext.open(study, home)
    file, record = output_path(out, context.study.cohort.table), context.version(version)
    with context.read() as tx:
        rows = predictions_of(tx, record.number)
    if not rows:
        raise InputError(
            f"This home has no risks of version {record.number} for its cohort: it was not fitted "
            "here, or by a release that kept none. Run thyroflow train, or score for other cases."
        )
    table = pd.DataFrame(
        {
            "case_id": [row.case_id for row in rows],
            "patient_id": [row.patient_id for row in rows],
            "split": [row.split.value for row in rows],
            "outcome": [int(row.outcome) for row in rows],
            "risk": pd.Series([row.risk if row.thresholds else None for row in rows], dtype=float),
        }
    )
    inputs = (*record.schema.covariates, *record.schema.added)
    more = {name: pd.Series([row.cells.get(name) for row in rows]) for name in inputs}
    for name in (NODULE_ID, *context.study.report.columns):
        if header_key(name) not in map(header_key, more) and any(cells := _cells(rows, name)):
            more[name] = pd.Series(cells) if name == NODULE_ID else _numbers_if_all(cells)
    named = {f"{name}_input" if name in table else name: cells for name, cells in more.items()}
    table = pd.concat([table, pd.DataFrame(named, index=table.index)], axis=1)
    table = table.sort_values(["split", "patient_id", "case_id"], ascending=[False, True, True])
    write_output(table, file)
    held_out = sum(row.split is Side.HOLDOUT for row in rows)
    return Predictions(
        study=context.name,
        version=record.number,
        training=len(rows) - held_out,
        holdout=held_out,
        without_risk=int(table.risk.isna().sum()),
        out=file,
        table=table.reset_index(drop=True),
    )


def _cells(rows: Sequence[PredictionRecord], name: str) -> list[str]:
    texts = [{k: v for k, v in row.cells.items() if isinstance(v, str)} for row in rows]
    return cells_in(texts, name)


def _numbers_if_all(cells: Sequence[str]) -> "pd.Series":
    numbers = [found.value if (found := numeral(cell)) else None for cell in cells]
    if any(cell and number is None for cell, number in zip(cells, numbers, strict=True)):
        return pd.Series(cells)
    return pd.Series(numbers, dtype=float)
