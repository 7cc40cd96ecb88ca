"""The flow `validate`: gate a stored version on another cohort."""

from contextlib import suppress
from dataclasses import replace

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.evidence import ValidationSet
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.gating import gate, load_challenger
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.tables import source_name
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.versions import add_verdict
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source


@flow(name="validate", flow_run_name="validate {study}", validate_parameters=False)
def validate(
    study: str, version: int, table: Private[Source], separate_ids: bool = False
) -> ValidationResult:
    """Gate a stored version on another cohort."""
    with open_run(study) as run:
        challenger, name = load_challenger(run, version), source_name(table.value)
        schema, rows = _read(run, challenger.scorer, table.value)
        labelled = [case for case in rows if case.outcome is not None]
        if not labelled:
            raise InputError(f"{name}, column {schema.outcome} is empty.")
        cases = Extraction(challenger.scorer.extractor, run.workers).run(labelled)
        records = [CaseRecord.of(case) for case in cases]
        counts = {"in the table": len(rows), "without an outcome": len(rows) - len(labelled)}
        cohort = ValidationSet(cases, records, schema, counts, name, separate_ids)
        result, verdict = gate(run, challenger, cohort)
        with run.write() as tx:
            add_verdict(tx, verdict)
        publish(run)
        return result


def _read(run: RunContext, scorer: Scorer, table: Source) -> tuple[TableSchema, list[Case]]:
    schema, full = scoring_schema(scorer.schema, run.study), scorer.manifest.table_schema
    rows = list(read_cases(table, schema, scorer.extractor, outcome=True))
    # The covariates that the model dropped are welcome, for comparing, but not required.
    with suppress(InputError):
        wide = scoring_schema(full.for_scoring((*full.covariates, *schema.added)), run.study)
        more = read_cases(table, wide, scorer.extractor, outcome=True)
        return wide, [replace(row, values=m.values) for row, m in zip(rows, more, strict=True)]
    return schema, rows
