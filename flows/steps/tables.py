"""The tables that commands are given, and those that they write."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from thyroflow.flows.context import Location, StudyContext
from thyroflow.infra.storage import atomic_write
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError, printable
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.output import check_output_suffix, write_table
from thyroflow.tasks.tables.table import Source

Cases: TypeAlias = Location | pd.DataFrame
SCRATCH = "scratch/"
"""In the cache, the features of a table that is scored without a record, while it is."""


def as_source(cases: Cases) -> Source:
    return cases if isinstance(cases, pd.DataFrame) else Path(cases).absolute()


def source_name(source: Source) -> str:
    return "a DataFrame" if isinstance(source, pd.DataFrame) else printable(str(source))


def cohort_or(context: StudyContext, cases: Cases | None) -> Sequence[Case]:
    """The cohort's cases, or else those of another table, read as the cohort is."""
    if cases is None:
        return context.cohort.cases
    table, schema = as_source(cases), context.cohort.schema
    rows = read_cases(table, schema, context.extractor, outcome=False, prepare=context.named(table))
    return context.remembered(rows)


def output_path(out: Location | None, *inputs: Cases | None) -> Path | None:
    """Refuse before the work is done, and never write over what was read."""
    if out is None:
        return None
    path = Path(out).absolute()
    check_output_suffix(path)
    if path.resolve() in [
        Path(each).resolve() for each in inputs if isinstance(each, str | PathLike)
    ]:
        raise InputError(f"{path} is an input of this command. Give --out another name.")
    return path


def write_output(table: pd.DataFrame, out: Path | None) -> None:
    if out:
        with atomic_write(out, mode=0o600) as draft:
            write_table(table, draft, out.suffix)
