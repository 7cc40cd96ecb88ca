"""Reading another cohort for a stored version to be judged on."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from thyroflow.flows.context import RunContext
from thyroflow.flows.steps.evidence import ValidationSet
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.tables import source_name
from thyroflow.flows.steps.twins import sketch_images
from thyroflow.registry.records import CaseRecord
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.cases import bound_notes, read_cases
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source


def read_validation_set(
    run: RunContext, scorer: Scorer, table: Source, separate_ids: bool
) -> ValidationSet:
    """Its labelled cases, extracted, and with their pictures' sketches in the ledger."""
    name, extraction = source_name(table), Extraction(scorer.extractor, run.workers)
    schema, rows = _read(run, scorer, table)
    known = run.remembered(rows)
    labelled = [case for case in known if case.outcome is not None]
    if not labelled:
        raise InputError(f"{name}, column {schema.outcome} is empty.")
    cases = extraction.run(labelled)
    sketch_images(run, extraction, scorer.manifest.method, cases)
    records = [CaseRecord.of(case) for case in cases]
    counts = {
        "in the table": len(rows),
        "forgotten": len(rows) - len(known),
        "without an outcome": len(known) - len(labelled),
    }
    notes = list(bound_notes(cases, schema))
    return ValidationSet(cases, records, schema, counts, name, separate_ids, notes)


def _read(run: RunContext, scorer: Scorer, table: Source) -> tuple[TableSchema, list[Case]]:
    schema, full = scoring_schema(scorer.schema, run.study), scorer.manifest.table_schema
    read = partial(
        read_cases, table, extractor=scorer.extractor, outcome=True, prepare=run.named(table)
    )
    rows = list(read(schema))
    # The covariates that the model dropped are welcome, for comparing, but not required.
    with suppress(InputError):
        wide = scoring_schema(full.for_scoring((*full.covariates, *schema.added)), run.study)
        more = read(wide)
        return wide, [replace(row, values=m.values) for row, m in zip(rows, more, strict=True)]
    return schema, rows
