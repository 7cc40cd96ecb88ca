"""Read every case, list every problem, draw overlays, and size up the cohort."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Checked, Problem
from thyroflow.flows.steps.cohort import divide, screened
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.pictures import write_contact_sheets
from thyroflow.flows.steps.reading import Cases, as_source, open_cohort
from thyroflow.flows.steps.workers import Workers
from thyroflow.flows.terminal import say
from thyroflow.infra.execution import Cluster
from thyroflow.infra.home import Home
from thyroflow.infra.services import running, served
from thyroflow.registry.identity import link
from thyroflow.registry.records import identity_of
from thyroflow.tasks.evaluation.sample_size import outlook
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.study.cohort import suspects


def check(
    study: StudySource,
    cases: Cases | None = None,
    *,
    out: Location | None = None,
    home: Location | None = None,
) -> Checked:
    """Overlays go to the folder `out`, by default beside the study file."""
    source = None if cases is None else as_source(cases)
    desk, cohort = open_cohort(Desk.open(study, home), source)
    folder = Path(out).absolute() if out else desk.study.path.with_name(f"{desk.name}-check")
    with _workers_without_waiting(desk.home) as workers:
        extraction = Extraction(desk.study.extractor, workers)
        found = extraction.identify(cohort.cases)
        measured = screened(extraction.measure(found), cohort.schema.covariates)
        good = [each for each, case in zip(found, measured, strict=True) if not case.problem]
        sheets = write_contact_sheets(desk.name, extraction, good, folder)

    eligible = [case for case in measured if not case.case.ineligible]
    counts = {
        "rejected": sum(case.problem is not None for case in measured),
        "not eligible": len(measured) - len(eligible),
    }
    notes, size = [*cohort.notes, *_shared_images(measured)], None
    if cases is None:
        labelled = [case for case in eligible if case.case.outcome is not None]
        counts["without an outcome"] = len(eligible) - len(labelled)
        counts["positive"] = sum(bool(c.case.outcome) for c in labelled if not c.problem)
        counts["negative"] = sum(not c.case.outcome for c in labelled if not c.problem)
        notes, size = [*suspects(cohort), *notes], _outlook(desk, labelled)
    return Checked(
        study=desk.name,
        cases=len(measured),
        patients=len({case.case.patient_id for case in measured}),
        counts=counts,
        problems=tuple(
            Problem(case_id=case.case.case_id, place=case.case.place, reason=case.problem)
            for case in measured
            if case.problem
        ),
        notes=tuple(notes),
        outlook=size,
        overlays=tuple(sheets),
    )


def _outlook(desk: Desk, labelled: Sequence[Measured]) -> str:
    held = [case for case in divide(desk, labelled, record=False).held_out if not case.problem]
    patients = set(
        zip(link([identity_of(c) for c in held]), (c.case.outcome for c in held), strict=True)
    )
    positives = sum(bool(outcome) for _, outcome in patients)
    usable = sum(not case.problem for case in labelled)
    share = len(held) / usable if held else 0
    whole = [round(n / share) if share else 0 for n in (positives, len(patients) - positives)]
    return outlook(whole[0], whole[1], share, desk.study.gate)


def _shared_images(cases: Sequence[Measured]) -> Iterator[str]:
    patients = len({case.case.patient_id for case in cases})
    if merged := patients - len(set(link([identity_of(case) for case in cases]))):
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
