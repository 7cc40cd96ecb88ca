"""Reading a study's cohort."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, quoted
from thyroflow.tasks.study.leaks import gives_away
from thyroflow.tasks.study.resolve import resolve_schema, stated_schema
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.cases import bound_notes, without_collection
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.options import Range
from thyroflow.tasks.tables.rows import Rows
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.text_table import Table


@dataclass(frozen=True)
class Cohort:
    schema: TableSchema
    cases: tuple[Case, ...]
    """Every row, in the table's order."""
    notes: tuple[str, ...]
    """What the user should know of how the table was read. They name no patient and no file."""


@without_collection()
def read_cohort(study: Study, prepare: Callable[[Columns], None] = lambda columns: None) -> Cohort:
    """`prepare` is as for `read_cases`."""
    path, extractor = study.cohort.table, study.extractor
    columns = Columns.read(path, stated_schema(study), extractor.column_names())
    prepare(columns)
    columns.schema = schema = resolve_schema(study, columns)
    cases = Rows(columns, extractor, path.absolute().parent, training=True).cases(outcome=True)
    _check_both_outcomes(cases, columns.table, schema)
    return Cohort(schema, cases, tuple(_notes(columns, cases)))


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
        for name in (*cohort.schema.covariates, *cohort.schema.added)
        if (how := gives_away([case.values[name] for case in cases], outcomes))
    ]


def _check_both_outcomes(cases: tuple[Case, ...], table: Table, schema: TableSchema) -> None:
    name = table.name
    eligible = [case for case in cases if not case.ineligible]
    if not eligible:
        raise InputError(
            f"{name} has no eligible case. In {cases[0].place}, {cases[0].ineligible} "
            f"Check [cohort.eligible] and strata.{table.encoding_hint}"
        )
    for outcome, word in ((True, "positive"), (False, "negative")):
        if not any(case.outcome is outcome for case in eligible):
            which = "eligible case" if len(eligible) < len(cases) else "case"
            raise InputError(
                f"{name}, column {schema.outcome}: no {which} is {word}. "
                "Training needs cases of both outcomes."
            )


def _notes(columns: Columns, cases: tuple[Case, ...]) -> Iterator[str]:
    table, schema = columns.table, columns.schema
    if table.code_page not in (None, schema.encoding):
        yield table.encoding_hint.strip()
    yield from table.notes
    if any(columns.reading(columns.position(name)).marked for name in schema.numeric):
        yield from bound_notes(cases, schema)
    if schema.units:
        units = (f"{name} in {unit}" for name, unit in schema.units.items())
        yield f"Read with the units that the table gives: {listed(units)}."
    for name, rule in schema.eligible.items():
        if not isinstance(rule, Range) and (absent := set(rule) - set(columns.labels(name, rule))):
            yield f"No case has {name} {listed(map(quoted, sorted(absent)))}. Check its spelling."
