"""Record diagnoses that arrived after their scores. It starts no server."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.results.scores import OutcomesRecorded
from thyroflow.flows.results.versions import Retracted
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.steps.tables import Cases, as_source, source_name
from thyroflow.registry.actor import Actor
from thyroflow.registry.identity import id_key
from thyroflow.registry.outcomes import record_outcomes, retract_outcome
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.versions import all_versions, trained_on
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import quoted, trimmed
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.outcomes import OutcomeRow, meaning_of, read_outcomes
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import Source


def outcomes(
    study: StudySource, table: Cases, *, actor: Actor | None = None, home: Location | None = None
) -> OutcomesRecorded:
    """Record the diagnoses in `table`, which has `case_id` or `patient_id`, and the outcome."""
    context, source = StudyContext.open(study, home), as_source(table)
    schema = context.version(context.promotions().champion).schema
    schema = scoring_schema(schema, context.study)
    rows = read_outcomes(source, schema)
    inputs = dict(zip((row.place for row in rows), _inputs(context, source, schema), strict=True))
    with context.write() as tx:
        counts = record_outcomes(
            tx, rows, schema.outcome, source_name(source), actor or context.actor, inputs
        )
    live = {n: each.model_dump(mode="json") for n, each in refresh_monitoring(context).items()}
    return OutcomesRecorded(
        study=context.name,
        **asdict(counts),
        contradicted=tuple(_contradictions(context, rows, schema)),
        live=live,
        alerts=listed_alerts(context),
        page=context.page,
    )


def retract(
    study: StudySource,
    case_id: str,
    reason: str,
    *,
    actor: Actor | None = None,
    home: Location | None = None,
) -> Retracted:
    """Take back a recorded outcome. The case then counts as having none."""
    if not reason.strip():
        raise InputError("--reason cannot be empty: it is kept in the study's history.")
    context, case_id = StudyContext.open(study, home), trimmed(case_id)
    context.version(None)
    with context.write() as tx:
        taken = retract_outcome(tx, case_id, actor or context.actor, reason)
        patient = "patient", score_histories(tx, [case_id])[case_id].latest.patient_id
        later = [version.number for version in all_versions(tx) if version.at > taken.at]
        trained = tuple(number for number in later if patient in trained_on(tx, number))
    refresh_monitoring(context)
    return Retracted(study=context.name, case_id=case_id, label=taken.label, trained=trained)


def _inputs(context: StudyContext, source: Source, schema: TableSchema) -> list[dict[str, str]]:
    """For each row, its filled cells in the columns that a model reads."""
    own = [column.name for column in context.study.extractor.columns() if not column.is_file]
    columns = Columns.read(source, schema)
    cells = {
        name: columns.canonical(columns.positions(name)[0])
        for name in (*schema.needed, *own)
        if name in columns
    }
    return [{n: each[row] for n, each in cells.items() if each[row]} for row in range(len(columns))]


def _contradictions(
    context: StudyContext, rows: Sequence[OutcomeRow], schema: TableSchema
) -> Iterator[str]:
    try:
        cohort = context.cohort_at_hand()
    except InputError:
        return  # Diagnoses are recorded whether or not the cohort is at hand.
    if cohort.schema.outcome != schema.outcome:
        return
    cases = defaultdict[tuple[str, str | None], list[Case]](list)
    for case in cohort.cases:
        cases["case", case.case_id].append(case)
        cases["patient", id_key(case.patient_id)].append(case)
    for row in rows:
        own = (
            cases["case", row.case_id]
            if row.case_id
            else cases["patient", id_key(row.patient_id or "")]
        )
        said = meaning_of(row.label, cohort.schema) if row.label else None
        if said is not None and {case.outcome for case in own} == {not said}:
            yield (
                f"{row.place}: {quoted(str(row.label))} contradicts {own[0].place}, which is what "
                "training goes by. Correct whichever is wrong."
            )
