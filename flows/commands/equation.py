"""`train` for an equation with fixed thresholds, where there is no cohort to judge it on."""

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.runs import start_run
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.learners.equation import Equation
from thyroflow.tasks.learners.folds import MIN_PATIENTS
from thyroflow.tasks.scoring.fitting import learns_from_patients
from thyroflow.tasks.scoring.written_equation import written_equation


def why_as_written(context: StudyContext) -> str | None:
    """Why the study's equation is stored without its cohort. None for any other training."""
    study = context.study
    if not isinstance(study.learner, Equation) or learns_from_patients(study):
        return None
    try:
        cases = context.cohort.cases
    except InputError as error:
        return f"It was not judged on the cohort: {error}"
    if (
        min(len({c.patient_id for c in cases if c.outcome is o}) for o in (True, False))
        < MIN_PATIENTS
    ):
        return f"It was not judged: the cohort has under {MIN_PATIENTS} patients of an outcome."
    return None


def add_equation(context: StudyContext, why: str) -> ValidationResult:
    written_equation(context.study)  # Refuses a bad one before any server starts.
    with start_run(context, "mlflow"):
        from thyroflow.flows.adopt import add_equation

        return add_equation(context.name, Private(why))
