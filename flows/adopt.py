"""The flows that add a version without any cohort: an export, or an equation as it is written."""

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.adoption import Adoptee, record_adoption, registered
from thyroflow.flows.steps.evidence import ValidationSet
from thyroflow.flows.steps.gating import gate
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.promotion import with_standing
from thyroflow.flows.steps.provenance import package_versions, settings_of
from thyroflow.registry.versions import TrainedBy, all_versions
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.scoring.export_file import Export
from thyroflow.tasks.scoring.written_equation import written_equation

_NOBODY = "no patients yet"


@flow(name="import", flow_run_name="import {study}", validate_parameters=False)
def import_version(study: str, export: Private[Export]) -> tuple[int, bool]:
    """Add an exported version. Returns its number here, and whether it is new."""
    with open_run(study) as run:
        label, scorer = export.value.label, export.value.scorer
        model = fingerprint(scorer.manifest.model_dump_json())
        with run.read() as tx:
            known = [version.number for version in all_versions(tx) if version.fingerprint == model]
        if known:
            run.promotions().refuse_withdrawn(known[0])
            return known[0], False
        origin = {
            "import.of": f"{label.study}, version {label.version}",
            "import.digest": export.value.digest,
        }
        adoptee = Adoptee(
            scorer,
            TrainedBy.IMPORT,
            label.learner,
            model,
            label.settings | origin,
            training_cases=label.training_cases,
        )
        result = _add_unjudged(run, adoptee, "Run thyroflow validate on this site's patients.")
        return result.version, True


@flow(name="equation", flow_run_name="equation {study}", validate_parameters=False)
def add_equation(study: str, why: Private[str]) -> ValidationResult:
    """Add the study file's equation as a version. `why` says what keeps it from a cohort."""
    with open_run(study) as run:
        scorer = written_equation(run.study)
        run.extractor = scorer.extractor
        settings = settings_of(run)
        adoptee = Adoptee(
            scorer,
            TrainedBy.EQUATION,
            run.study.learner_name,
            fingerprint(settings),
            settings | package_versions(),
        )
        result = _add_unjudged(
            run,
            adoptee,
            "The equation is stored as it is written. With no training cases, nothing can tell a "
            "value in the wrong unit: check the units yourself.",
        )
        return result.model_copy(update={"notes": (why.value, *result.notes)})


def _add_unjudged(run: RunContext, adoptee: Adoptee, note: str) -> ValidationResult:
    """Its first verdict is on nobody, and so `insufficient`."""
    schema, counts = adoptee.scorer.schema, {"at this site": 0}
    nobody = ValidationSet((), (), schema, counts, _NOBODY, notes=[note])
    with registered(run, adoptee) as (challenger, digest):
        gated = gate(run, challenger, nobody)
        record_adoption(run, adoptee, challenger, digest, gated.verdict)
    publish(run)
    return with_standing(run, gated.result)
