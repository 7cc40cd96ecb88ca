"""Outcomes: in the cohort, and in the tables of diagnoses that arrive later."""

from collections import Counter
from dataclasses import dataclass

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, quoted
from thyroflow.tasks.tables.columns import IDS, Columns
from thyroflow.tasks.tables.labels import label_key
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source

YES, NO = ("1", "TRUE"), ("0", "FALSE")


@dataclass(frozen=True)
class OutcomeRow:
    place: str
    case_id: str | None
    patient_id: str | None
    outcome: bool | None
    label: str | None


def read_outcomes(source: Source, schema: TableSchema) -> tuple[OutcomeRow, ...]:
    """Every row, in order. One that has an outcome has at least one of the IDs."""
    columns = Columns.read(source, schema)
    if not any(name in columns for name in IDS):
        columns.require(IDS)
    columns.require([schema.outcome])
    cases, patients = (columns.ids(n) if n in columns else [""] * len(columns) for n in IDS)
    outcomes, labels = outcomes_of(columns, schema), _labels(columns, schema)
    rows = []
    for row, (case, patient, outcome) in enumerate(zip(cases, patients, outcomes, strict=True)):
        place = columns.table.place(row)
        if row in columns.table.faults or (outcome is not None and row in columns.problems):
            raise InputError(f"{place}, {columns.problems[row][0]}")
        if outcome is not None and not (case or patient):
            raise InputError(f"{place} has an outcome and no ID. Enter its case_id or patient_id.")
        rows.append(OutcomeRow(place, case or None, patient or None, outcome, labels[row]))
    return tuple(rows)


def outcomes_of(columns: Columns, schema: TableSchema) -> list[bool | None]:
    labels = _labels(columns, schema)
    meaning = dict.fromkeys(schema.positive, True) | dict.fromkeys(schema.negative, False)
    for row, label in enumerate(labels):
        if label is not None and label not in meaning:
            raise columns.error(
                row,
                schema.outcome,
                f"{quoted(label)} is neither positive ({listed(schema.positive)}) nor negative "
                f"({listed(schema.negative)}). The column has {counted(labels)}. Correct the "
                "cell, or list the value in positive or negative under [cohort]."
                f"{columns.table.encoding_hint}",
            )
    return [None if label is None else meaning[label] for label in labels]


def meaning_of(label: str, schema: TableSchema) -> bool | None:
    """None for a label that is neither positive nor negative."""
    for outcome, labels in ((True, schema.positive), (False, schema.negative)):
        if label_key(label) in map(label_key, labels):
            return outcome
    return None


def _labels(columns: Columns, schema: TableSchema) -> list[str | None]:
    return columns.labels(schema.outcome, (*schema.positive, *schema.negative))


def counted(labels: list[str | None]) -> str:
    counts = Counter(label for label in labels if label is not None)
    return listed(f"{quoted(label)} ({count:,})" for label, count in counts.most_common())
