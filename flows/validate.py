"""The flow `validate`: gate a stored version on another cohort."""

from prefect import flow

from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.gating import gate, load_challenger
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.other_cohort import read_validation_set
from thyroflow.flows.steps.promotion import with_standing
from thyroflow.registry.versions import add_verdict
from thyroflow.tasks.tables.table import Source


@flow(name="validate", flow_run_name="validate {study}", validate_parameters=False)
def validate(
    study: str, version: int, table: Private[Source], separate_ids: bool = False
) -> ValidationResult:
    """Gate a stored version on another cohort."""
    with open_run(study) as run:
        challenger = load_challenger(run, version)
        cohort = read_validation_set(run, challenger.scorer, table.value, separate_ids)
        gated = gate(run, challenger, cohort)
        with run.write() as tx:
            add_verdict(tx, gated.verdict)
        publish(run)
        return with_standing(run, gated.result)
