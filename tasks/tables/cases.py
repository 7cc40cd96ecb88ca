"""Reading cases as a version's cohort was read: from a table, or from the ledger."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.tables.cells import Exact
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.quantities import quantity
from thyroflow.tasks.tables.rows import Rows
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source
from thyroflow.tasks.tables.text_table import Table


@contextmanager
def without_collection() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, and looking for them doubles its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@without_collection()
def read_cases(
    source: Source,
    schema: TableSchema,
    extractor: Extractor,
    *,
    outcome: bool,
    prepare: Callable[[Columns], None] = lambda columns: None,
) -> tuple[Case, ...]:
    """Every row, in order. A DataFrame's relative paths start at the working folder.

    `prepare` may fill in cells first, such as the files of examinations that the table names.
    """
    start = Path() if isinstance(source, pd.DataFrame) else source.parent
    columns = Columns.read(source, schema, extractor.column_names())
    prepare(columns)
    return Rows(columns, extractor, start.absolute(), training=False).cases(outcome=outcome)


def case_from_cells(
    cells: Mapping[str, str],
    place: str,
    schema: TableSchema,
    extractor: Extractor,
    outcome: bool | None,
) -> Case:
    """Read an earlier `Case.cells` again. Whatever is wrong with it is the case's `problem`."""
    exact = [
        [Exact(cell) if "," not in cell and quantity(cell) else cell] for cell in cells.values()
    ]
    unmapped = {name: header for name, header in schema.columns.items() if name not in cells}
    table = Table("the case", list(cells), exact, [1])
    columns = Columns(
        table, schema.model_copy(update={"columns": unmapped}), extractor.column_names()
    )
    try:
        (case,) = Rows(columns, extractor, None, training=False).cases(outcome=False)
    except InputError as error:
        ids = cells["case_id"], cells["patient_id"]
        case = Case(*ids, place, cells, {}, {}, {}, {}, problem=str(error))
    return replace(case, place=place, outcome=outcome)


def bound_notes(cases: Sequence[Case], schema: TableSchema) -> Iterator[str]:
    """For the report: which columns have cells such as <0.01, and how many."""
    found = []
    text = "".join(chain.from_iterable(case.cells.values() for case in cases))
    for name in schema.numeric if "<" in text or ">" in text else ():
        cells = Counter(case.cells.get(name, "") for case in cases)
        if bounds := [cell for cell in cells if cell.startswith(("<", ">")) and quantity(cell)]:
            count = sum(cells[cell] for cell in bounds)
            example = max(bounds, key=cells.__getitem__)
            found.append(f"{name} ({count:,} of {len(cases):,}, such as {example})")
    if found:
        yield f"Cells that give a bound are read as the bound: {listed(found)}."
