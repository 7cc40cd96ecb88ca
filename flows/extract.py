"""The flow `extract`: the feature table of the cohort, or of other cases."""

from collections.abc import Sequence
from pathlib import Path

from prefect import flow

from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.features import Extracted
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.tables import write_output
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.scoring.feature_table import covariate_table, feature_names
from thyroflow.tasks.scoring.score import extraction_table


@flow(name="extract", flow_run_name="extract {study}", validate_parameters=False)
def extract(study: str, rows: Private[Sequence[Case]], out: Private[Path | None]) -> Extracted:
    """Extract the cases' features."""
    with open_run(study) as run:
        cases = Extraction(run.extractor, run.workers).run(rows.value)
        values = [{} if case.problem else case.values for case in cases]
        table = extraction_table(cases, covariate_table(values, run.cohort.schema))
        write_output(table, out.value)
        rejected = sum(case.problem is not None for case in cases)
        return Extracted(
            study=study,
            extracted=len(cases) - rejected,
            rejected=rejected,
            features=len(feature_names(cases)),
            out=out.value,
            table=table,
        )
