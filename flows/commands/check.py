"""Read every case, list every problem, draw overlays, and size up the cohort."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.results.features import Checked, Problem
from thyroflow.flows.steps.cohort import split_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.overlays import write_contact_sheets
from thyroflow.flows.steps.tables import Cases, cohort_or
from thyroflow.flows.terminal import say
from thyroflow.infra.execution import Cluster
from thyroflow.infra.home import Home
from thyroflow.infra.services import running, served
from thyroflow.registry.identity import Identity, link
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.evaluation.sample_size import outlook
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.study.cohort import suspects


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
    cohort, rows = context.cohort, cohort_or(context, cases)
    folder = Path(out).absolute() if out else context.study.path.with_name(f"{context.name}-check")
    with _workers_without_waiting(context.home) as workers:
        extraction = Extraction(context.extractor, workers)
        measured = reject_mostly_empty(extraction.run(rows), cohort.schema.covariates)
        sheets = write_contact_sheets(context.name, extraction, measured, folder)

    eligible = [case for case in measured if not case.ineligible]
    counts = {
        "rejected": sum(case.problem is not None for case in measured),
        "not eligible": len(measured) - len(eligible),
    }
    notes, size = [*(cohort.notes if cases is None else ()), *_shared_images(measured)], None
    if cases is None:
        labelled = [case for case in eligible if case.outcome is not None]
        counts["without an outcome"] = len(eligible) - len(labelled)
        counts["positive"] = sum(bool(c.outcome) for c in labelled if not c.problem)
        counts["negative"] = sum(not c.outcome for c in labelled if not c.problem)
        notes, size = [*suspects(cohort), *notes], _outlook(context, labelled)
    return Checked(
        study=context.name,
        cases=len(measured),
        patients=len({case.patient_id for case in measured}),
        counts=counts,
        problems=tuple(
            Problem(case_id=case.case_id, place=case.place, reason=case.problem)
            for case in measured
            if case.problem
        ),
        notes=tuple(notes),
        outlook=size,
        overlays=tuple(sheets),
    )


def _outlook(context: StudyContext, labelled: Sequence[Case]) -> str:
    held = [
        case for case in split_cohort(context, labelled, record=False).held_out if not case.problem
    ]
    patients = set(
        zip(link([Identity.of(c) for c in held]), (c.outcome for c in held), strict=True)
    )
    positives = sum(bool(outcome) for _, outcome in patients)
    usable = sum(not case.problem for case in labelled)
    share = len(held) / usable if held else 0
    total = [round(n / share) if share else 0 for n in (positives, len(patients) - positives)]
    return outlook(total[0], total[1], share, context.study.gate)


def _shared_images(cases: Sequence[Case]) -> Iterator[str]:
    patients = len({case.patient_id for case in cases})
    if merged := patients - len(set(link([Identity.of(case) for case in cases]))):
        yield f"{merged} patients have an image identical to another's, and count as that patient."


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
