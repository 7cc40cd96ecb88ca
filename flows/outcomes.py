"""Record diagnoses that arrived after their scores. It starts no server."""

from dataclasses import asdict

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import OutcomesRecorded
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.reading import Cases, as_source, source_name, with_hints
from thyroflow.flows.steps.review import review
from thyroflow.registry.outcomes import record_outcomes
from thyroflow.registry.promotion import Reign
from thyroflow.registry.versions import find_version
from thyroflow.tasks.tables.outcomes import read_outcomes
from thyroflow.tasks.tables.schema import TableSchema


def outcomes(study: StudySource, table: Cases, *, home: Location | None = None) -> OutcomesRecorded:
    desk, source = Desk.open(study, home), as_source(table)
    with desk.read() as book:
        layout = TableSchema.model_validate(find_version(book, Reign.of(book).champion).layout)
    rows = read_outcomes(source, with_hints(layout, desk.study))
    with desk.write() as book:
        joined = record_outcomes(book, rows, layout.outcome, source_name(source))
    live = {number: each.model_dump(mode="json") for number, each in review(desk).items()}
    with desk.read() as book:
        alerts = listed_alerts(book)
    return OutcomesRecorded(
        study=desk.name, **asdict(joined), live=live, alerts=alerts, page=desk.page
    )
