"""Reading the cohort, and later cases in the same way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from thyroflow.tasks.errors import InputError
from thyroflow.tasks.extractor import Extractor
from thyroflow.tasks.study.case import Case
from thyroflow.tasks.study.cells import Exact
from thyroflow.tasks.study.columns import Columns
from thyroflow.tasks.study.labels import label_key
from thyroflow.tasks.study.layout import Layout
from thyroflow.tasks.study.leaks import gives_away
from thyroflow.tasks.study.numerals import numeral
from thyroflow.tasks.study.resolve import resolve_layout, stated_layout
from thyroflow.tasks.study.rows import Rows
from thyroflow.tasks.study.spec import Range, Study
from thyroflow.tasks.study.table import Source, Table
from thyroflow.tasks.study.text import listed, quoted


@dataclass(frozen=True)
class Cohort:
    layout: Layout
    cases: tuple[Case, ...]
    """Every row, in the table's order."""
    notes: tuple[str, ...]
    """What the user should know of how the table was read. They name no patient and no file."""


def read_cohort(study: Study) -> Cohort:
    path, extractor = study.cohort.table, study.extractor
    columns = Columns.read(path, stated_layout(study), _names(extractor))
    columns.layout = layout = resolve_layout(study, columns)
    cases = Rows(columns, extractor, path.absolute().parent, training=True).cases(outcome=True)
    _check_both_outcomes(cases, path.name, layout)
    return Cohort(layout, cases, tuple(_notes(columns, cases)))


def read_cases(
    source: Source, layout: Layout, extractor: Extractor, *, outcome: bool
) -> tuple[Case, ...]:
    """Every row, in order. A DataFrame's relative paths start at the working folder."""
    start = Path() if isinstance(source, pd.DataFrame) else source.parent
    columns = Columns.read(source, layout, _names(extractor))
    return Rows(columns, extractor, start.absolute(), training=False).cases(outcome=outcome)


def case_from_cells(
    cells: Mapping[str, str],
    place: str,
    layout: Layout,
    extractor: Extractor,
    outcome: bool | None,
) -> Case:
    """Read an earlier `Case.cells` again. Whatever is wrong with it is the case's `problem`."""
    exact = [
        [Exact(cell) if numeral(cell) and "," not in cell else cell] for cell in cells.values()
    ]
    unmapped = {name: header for name, header in layout.columns.items() if name not in cells}
    columns = Columns(
        Table("the case", list(cells), exact, [1]), layout.model_copy(update={"columns": unmapped})
    )
    try:
        (case,) = Rows(columns, extractor, None, training=False).cases(outcome=False)
    except InputError as error:
        ids = cells["case_id"], cells["patient_id"]
        case = Case(*ids, place, cells, {}, {}, {}, {}, problem=str(error))
    return replace(case, place=place, outcome=outcome)


def suspects(cohort: Cohort) -> list[str]:
    """A sentence on each covariate that all but equals the outcome."""
    cases = [
        case
        for case in cohort.cases
        if case.outcome is not None and not (case.problem or case.ineligible)
    ]
    outcomes = [bool(case.outcome) for case in cases]
    return [
        f"{name} all but equals the outcome: {how}. Use it only if it is known before the "
        "diagnosis."
        for name in (*cohort.layout.covariates, *cohort.layout.added)
        if (how := gives_away([case.values[name] for case in cases], outcomes))
    ]


def _names(extractor: Extractor) -> list[str]:
    return [column.name for column in extractor.columns()]


def _check_both_outcomes(cases: tuple[Case, ...], name: str, layout: Layout) -> None:
    eligible = [case for case in cases if not case.ineligible]
    if not eligible:
        raise InputError(
            f"{name} has no eligible case. In {cases[0].place}, {cases[0].ineligible} "
            "Check [cohort.eligible] and strata."
        )
    for outcome, word in ((True, "positive"), (False, "negative")):
        if not any(case.outcome is outcome for case in eligible):
            which = "eligible case" if len(eligible) < len(cases) else "case"
            raise InputError(
                f"{name}, column {layout.outcome}: no {which} is {word}. "
                "Training needs cases of both outcomes."
            )


def _notes(columns: Columns, cases: tuple[Case, ...]) -> Iterator[str]:
    table, layout = columns.table, columns.layout
    if table.footer:
        yield f"Left out as totals or remarks: row {listed(map(str, table.footer))}."
    for name, rule in layout.eligible.items():
        if not isinstance(rule, Range) and (absent := set(rule) - set(columns.labels(name, rule))):
            yield f"No case has {name} {listed(map(quoted, sorted(absent)))}. Check its spelling."
    alike = defaultdict[str, dict[str, int]](dict)
    for row, case in zip(table.rows, cases, strict=True):
        alike[label_key(case.patient_id)].setdefault(case.patient_id, row)
    if pairs := [" and ".join(map(str, ids.values())) for ids in alike.values() if len(ids) > 1]:
        yield (
            "Patient IDs that differ only in letter case or in zeros count as different "
            f"patients: rows {listed(pairs, 5)}."
        )
