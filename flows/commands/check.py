"""Read every case, list every problem, draw overlays, and size up the cohort."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from thyroflow.flows.context import Location, RunContext, StudyContext, StudySource
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.results.features import Checked, Problem
from thyroflow.flows.steps.cohort import lacks_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.forecast import Forecast, forecast
from thyroflow.flows.steps.overlays import write_contact_sheets
from thyroflow.flows.steps.pacs_check import check_pacs
from thyroflow.flows.steps.tables import Cases, as_source, cohort_or
from thyroflow.flows.terminal import say
from thyroflow.infra.execution import Cluster
from thyroflow.infra.home import Home
from thyroflow.infra.services import running, served
from thyroflow.registry.identity import Identity, link
from thyroflow.registry.versions import newest_version
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.outline import DOUBTS
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.study.cohort import suspects
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.schema import TableSchema


def check(
    study: StudySource,
    cases: Cases | None = None,
    *,
    out: Location | None = None,
    home: Location | None = None,
) -> Checked:
    """Read every case of the cohort, or of another table, and list every problem.

    Overlays go to the folder `out`, by default beside the study file.
    """
    context = StudyContext.open(study, home)
    champion = context.promotions().champion
    connection = check_pacs(context)
    folder = Path(out).absolute() if out else context.study.path.with_name(f"{context.name}-check")
    schema, extractor, rows = _read(context, cases)
    with _workers_without_waiting(context.home) as workers:
        extraction = Extraction(extractor, workers)
        measured = reject_mostly_empty(extraction.run(rows), schema.covariates)
        doubted = [case for case in measured if _doubt(case)]
        in_order = sorted(measured, key=lambda case: not _doubt(case))
        sheets = write_contact_sheets(context.name, extraction, in_order, folder)
        ahead = forecast(context, extraction, measured) if cases is None else Forecast()

    eligible = [case for case in measured if not case.ineligible]
    counts = {
        "rejected": sum(case.problem is not None for case in measured),
        **({"with an outline in doubt": len(doubted)} if doubted else {}),
        "not eligible": len(measured) - len(eligible),
    }
    if cases is None:
        labelled = [case for case in eligible if case.outcome is not None]
        counts["without an outcome"] = len(eligible) - len(labelled)
        counts["positive"] = sum(bool(c.outcome) for c in labelled if not c.problem)
        counts["negative"] = sum(not c.outcome for c in labelled if not c.problem)
        notes = [*suspects(context.cohort), *context.cohort.notes, *ahead.notes]
    else:
        notes = list(_twins(measured))
    return Checked(
        study=context.name,
        cases=len(measured),
        patients=len({case.patient_id for case in measured}),
        counts=counts,
        problems=tuple(
            Problem(case_id=case.case_id, place=case.place, reason=reason)
            for case in in_order
            if (reason := case.problem or _doubt(case))
        ),
        notes=(*connection, *notes),
        outlook=ahead.outlook,
        obstacles=tuple(ahead.obstacles),
        can_pass=ahead.can_pass,
        trained=ahead.trained,
        champion=champion,
        overlays=tuple(sheets),
    )


def _read(
    context: StudyContext, cases: Cases | None
) -> tuple[TableSchema, Extractor, Sequence[Case]]:
    if cases is None or not lacks_cohort(context):
        rows = cohort_or(context, cases)
        return context.cohort.schema, _with_outliner(context, context.extractor), rows
    schema = scoring_schema(context.version(context.promotions().champion).schema, context.study)
    extractor = _with_outliner(context, context.study.extractor)
    return schema, extractor, read_cases(as_source(cases), schema, extractor, outcome=False)


def _with_outliner(context: StudyContext, extractor: Extractor) -> Extractor:
    """The champion's, or else the newest version's. Only this waits for MLflow."""
    with context.read() as tx:
        newest = newest_version(tx)
    if not (context.study.outline.learn and newest):
        return extractor
    with ExitStack() as stack:
        run = RunContext(
            context, stack.enter_context(running(context.home, {"mlflow"}, say)), stack
        )
        for number in dict.fromkeys(
            [context.promotions().champion or newest.number, newest.number]
        ):
            with suppress(DamagedError):
                if outliner := run.load_scorer(number).extractor.outliner:
                    return extractor.with_networks(outliner=outliner)
    return extractor


def _doubt(case: Case) -> str | None:
    outline = case.features.outline
    return DOUBTS[outline.doubt] if outline and outline.doubt and not case.problem else None


def _twins(cases: Sequence[Case]) -> Iterator[str]:
    patients = len({case.patient_id for case in cases})
    if twins := patients - len(set(link([Identity.of(case) for case in cases]))):
        yield f"{twins:,} patients are another's twin, by their ID, their image or their row."


@contextmanager
def _workers_without_waiting(home: Home) -> Iterator[Workers]:
    """Those of `serve`, or else workers in a home of their own, whose lock nobody holds."""
    with ExitStack() as stack:

        @cache
        def cluster() -> Cluster:
            own = home
            if not served(home):
                shared = {"cache": home.cache.location, "tls": home.tls}
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                own = Home(Path(folder), home.settings.model_copy(update=shared))
            return stack.enter_context(running(own, {"dask"}, say)).cluster()

        yield Workers(home, cluster)
