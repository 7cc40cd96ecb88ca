"""Reading the tables that commands are given."""

from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from thyroflow.flows.desk import Desk, Location
from thyroflow.tasks.core.errors import printable
from thyroflow.tasks.study.cohort import Cohort, read_cohort
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source

Cases: TypeAlias = Location | pd.DataFrame


def as_source(cases: Cases) -> Source:
    return cases if isinstance(cases, pd.DataFrame) else Path(cases).absolute()


def source_name(source: Source) -> str:
    return "a DataFrame" if isinstance(source, pd.DataFrame) else printable(str(source))


def with_hints(layout: TableSchema, study: Study) -> TableSchema:
    """Today's study file may settle what a version would refuse as ambiguous, and no more."""
    cohort = study.cohort
    known = {label.casefold() for label in (*layout.positive, *layout.negative)}

    def extended(labels: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
        return (*labels, *(label for label in more if label.casefold() not in known))

    return layout.model_copy(
        update={
            "decimal": layout.decimal or cohort.decimal,
            "dates": layout.dates or cohort.dates,
            "sheet": layout.sheet or cohort.sheet,
            "positive": extended(layout.positive, cohort.positive),
            "negative": extended(layout.negative, cohort.negative),
        }
    )


def open_cohort(desk: Desk, source: Source | None = None) -> tuple[Desk, Cohort]:
    """The cohort, or other cases read as it is, and the desk with the options that it settles."""
    cohort = read_cohort(desk.study)
    extractor = desk.study.extractor.settled({name for case in cohort.cases for name in case.files})
    if source is not None:
        cases = read_cases(source, cohort.schema, extractor, outcome=False)
        cohort = Cohort(cohort.schema, cases, notes=())
    return replace(desk, study=desk.study.model_copy(update={"extractor": extractor})), cohort
