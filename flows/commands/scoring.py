"""The commands that score cases and explain scores."""

from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.orchestration.stages import Private
from thyroflow.flows.results.scores import Explained, Scores
from thyroflow.flows.runs import start_run, unattended
from thyroflow.flows.steps.intake.folders import require_folders
from thyroflow.flows.steps.intake.outbox import require_not_held
from thyroflow.flows.steps.monitoring import record_failures
from thyroflow.flows.steps.overlays import file_stem
from thyroflow.flows.steps.tables import Cases, as_source, output_path
from thyroflow.registry.runs import RunKind
from thyroflow.registry.score_history import score_histories
from thyroflow.tasks.core.errors import InputError


def score(
    study: StudySource,
    cases: Cases,
    *,
    out: Location | None = None,
    record: bool = True,
    home: Location | None = None,
) -> Scores:
    """Score every row of a table with the champion.

    The rows are the result's `table`, and are written only if `out` is given. Without `record`,
    neither the ledger nor the cache keeps anything of them.
    """
    context = StudyContext.open(study, home).require_active()
    file = output_path(out, cases, context.study.cohort.table)
    context.promotions().require_champion()
    with start_run(context):
        from thyroflow.flows.score import score

        return score(context.name, Private(as_source(cases)), Private(file), record)


def score_inbox(
    study: StudySource, *, rescore: bool = False, home: Location | None = None
) -> Scores:
    """Do the nightly run: score what is new in the inbox, or with `rescore` all that it lists."""
    context = unattended(study, home, RunKind.INBOX)
    with record_failures(context, RunKind.INBOX):
        context.require_champion()
        require_folders(context)
        require_not_held(context)
        with start_run(context, "mlflow"):
            from thyroflow.flows.score_inbox import score_inbox

            return Scores.model_validate(score_inbox(context.name, rescore))


def explain(
    study: StudySource, case_id: str, *, out: Location | None = None, home: Location | None = None
) -> Explained:
    """Write a page on a case's latest score, by default beside the study file."""
    context = StudyContext.open(study, home)
    with context.read() as tx:
        history = score_histories(tx, {case_id}).get(case_id)
    if history is None:
        raise InputError(
            f"{context.name} has never scored a case {case_id}. Run thyroflow score first."
        )
    folder, row = context.study.path.with_name(f"{context.name}-explained"), history.latest
    page = Path(out).absolute() if out else folder / f"{file_stem(case_id)}.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page.name}: the explanation is a web page. End the name in .html.")
    with start_run(context, "mlflow"):
        from thyroflow.flows.explain import explain

        explain(context.name, Private(row), Private(page))
    return Explained(
        study=context.name,
        case_id=case_id,
        version=row.version,
        status=row.status,
        risk=row.risk,
        page=page,
    )
