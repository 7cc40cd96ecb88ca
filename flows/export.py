"""The flow `export`: one version as one file."""

from pathlib import Path

from prefect import flow

from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.evidence import Exported
from thyroflow.flows.runs import open_run
from thyroflow.infra.storage import atomic_write
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import current_verdicts, overall
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.scoring.export_file import Label, write_export

_OF_THIS_HOME = ("gate.", "cohort.digest", "training.digest", "import.")


@flow(name="export", flow_run_name="export {study}", validate_parameters=False)
def export(study: str, version: int, out: Private[Path], with_training_rows: bool) -> Exported:
    """Write a version to a file, without its patients and its reports."""
    with open_run(study) as run:
        record, scorer = run.version(version), run.load_scorer(version)
        settings = MlflowRun(run.mlflow, record.mlflow_run).settings()
        label = Label(
            study=study,
            version=version,
            learner=record.learner,
            training_cases=record.training_cases,
            settings={k: v for k, v in sorted(settings.items()) if not k.startswith(_OF_THIS_HOME)},
        )
        with atomic_write(out.value) as draft:
            digest = write_export(draft, label, scorer, with_rows=with_training_rows)
        with run.read() as tx:
            passed = overall(current_verdicts(tx, version)) is Verdict.PASS
        notes = () if passed else (f"Version {version} has not passed the gate here.",)
        return Exported(study=study, version=version, path=out.value, digest=digest, notes=notes)
