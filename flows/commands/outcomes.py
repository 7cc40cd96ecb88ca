"""Record diagnoses that arrived after their scores. It starts no server."""

from dataclasses import asdict

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.results.scores import OutcomesRecorded
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.steps.tables import Cases, as_source, source_name
from thyroflow.registry.actor import Actor
from thyroflow.registry.outcomes import record_outcomes
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.outcomes import read_outcomes


def outcomes(
    study: StudySource, table: Cases, *, actor: Actor | None = None, home: Location | None = None
) -> OutcomesRecorded:
    """Record the diagnoses in `table`, which has `case_id` or `patient_id`, and the outcome."""
    context, source = StudyContext.open(study, home), as_source(table)
    schema = context.version(context.promotions().champion).schema
    rows = read_outcomes(source, scoring_schema(schema, context.study))
    with context.write() as tx:
        counts = record_outcomes(
            tx, rows, schema.outcome, source_name(source), actor or context.actor
        )
    live = {n: each.model_dump(mode="json") for n, each in refresh_monitoring(context).items()}
    alerts = listed_alerts(context)
    return OutcomesRecorded(
        study=context.name, **asdict(counts), live=live, alerts=alerts, page=context.page
    )
