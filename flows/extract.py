"""The feature table of the cohort, or of other cases."""

from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Extracted
from thyroflow.flows.session import with_prefect
from thyroflow.flows.stages import in_flow, stage
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.outbox import check_out, write_out
from thyroflow.flows.steps.reading import Cases, as_source, open_cohort
from thyroflow.flows.steps.workers import Workers
from thyroflow.tasks.scoring.feature_table import covariate_table, feature_names
from thyroflow.tasks.scoring.score import extraction_table


def extract(
    study: StudySource,
    cases: Cases | None = None,
    *,
    out: Location | None = None,
    home: Location | None = None,
) -> Extracted:
    """The rows are the result's `table`, and are written only if `out` is given."""
    desk = Desk.open(study, home)
    source = None if cases is None else as_source(cases)
    file = None if out is None else Path(out).absolute()
    if file:
        check_out(file, desk.study.cohort.table, *([] if source is None else [source]))
    desk, cohort = open_cohort(desk, source)
    with with_prefect(desk.home) as services:
        extraction = Extraction(desk.study.extractor, Workers(desk.home, services.cluster))
        measured = in_flow(
            "extract", desk.name, lambda: stage("extract", extraction.run, cohort.cases)
        )
    values = [{} if case.problem else case.case.values for case in measured]
    table = extraction_table(measured, covariate_table(values, cohort.schema))
    if file:
        write_out(table, file)
    rejected = sum(case.problem is not None for case in measured)
    return Extracted(
        study=desk.name,
        extracted=len(measured) - rejected,
        rejected=rejected,
        features=len(feature_names(measured)),
        out=file,
        table=table,
    )
