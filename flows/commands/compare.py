"""The command `compare`."""

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.evidence import Compared
from thyroflow.flows.runs import start_run
from thyroflow.flows.steps.tables import Cases, as_source
from thyroflow.registry.meanings import Meaning
from thyroflow.tasks.core.errors import InputError


def compare(
    study: StudySource,
    first: int,
    second: int,
    cases: Cases | None = None,
    *,
    separate_ids: bool = False,
    home: Location | None = None,
) -> Compared:
    """Compare two versions on the patients that neither was trained on. Nothing is recorded.

    They come from `cases`, or else from every cohort on which either version was judged.
    """
    if first == second:
        raise InputError(f"Both are version {first}. thyroflow history lists the versions.")
    if separate_ids and cases is None:
        raise InputError("--separate-ids is about the table of --cases. Give one, or leave it out.")
    context = StudyContext.open(study, home)
    numbers = [context.version(number).number for number in (first, second)]
    with context.read() as tx:
        earlier, later = (Meaning.of_version(tx, number) for number in sorted(numbers))
    if difference := later.differs_from(earlier):
        raise InputError(
            f"Versions {first} and {second} cannot be compared: in the later one, {difference}."
        )
    with start_run(context, "mlflow"):
        from thyroflow.flows.compare import compare

        table = None if cases is None else as_source(cases)
        return compare(context.name, first, second, Private(table), separate_ids)
