"""The commands that take a patient, or a wrongly filed score, out of a study."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from thyroflow.flows.commands.prune import scored_keys, unused_entries
from thyroflow.flows.context import Location, StudyContext, StudySource, open_home
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.pacs.named import forget_named
from thyroflow.flows.results import Result
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.feature_cache import PREFIX
from thyroflow.flows.steps.intake.delivery import deliver
from thyroflow.flows.steps.intake.outbox import outbox_files, require_not_held
from thyroflow.flows.steps.intake.sending import send_reports
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.steps.overlays import file_stem
from thyroflow.flows.steps.tables import SCRATCH
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.snapshots import LEDGER
from thyroflow.infra.storage.atomic import sweep
from thyroflow.registry.forgetting import Traces, erase, knows
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.staging import Staging
from thyroflow.registry.study_events import (
    EventKind,
    Patients,
    StudyEvent,
    add_event,
    patient_digest,
    study_events,
)
from thyroflow.registry.versions import all_versions, trained_on
from thyroflow.registry.voiding import void_case
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.study.cohort import read_cohort


class Forgotten(Result):
    study: str
    cases: int
    trained_on: tuple[int, ...]
    """The versions whose models were fitted on the patient."""
    judged_on: tuple[int, ...]
    """Those whose reports count the patient."""
    files: tuple[str, ...]
    """Outside the home, which thyroflow does not edit."""
    other_studies: tuple[str, ...]
    """Of this home, which have a patient with this ID."""
    notes: tuple[str, ...]


class Voided(Result):
    study: str
    case_id: str
    patient_id: str
    outcomes_dropped: int
    out: Path | None
    notes: tuple[str, ...]


def forget(study: StudySource, patient: str, *, home: Location | None = None) -> Forgotten:
    """Erase a patient from the ledger and the cache, and leave them out from now on."""
    open_home(home).use_reserve()
    context = StudyContext.open(study, home)
    if context.name not in (studies := context.ledger.studies()):
        raise InputError(f"The home {context.home.path} has no study {context.name}.")
    digest = patient_digest(context.name, patient)
    theirs, notes = Patients(context.name, frozenset([digest])), []
    try:
        cohort = _identified(context, read_cohort(context.study, context.named(fetch=False)).cases)
    except InputError as error:
        cohort = []
        notes.append(f"The cohort's table was not searched. {error}")
    in_cohort = [case for case in cohort if case.patient_id in theirs]

    with context.write() as tx:
        before = [e for e in study_events(tx, EventKind.FORGOTTEN) if e.subject == digest]
        traces = erase(tx, theirs, [CaseRecord.of(case) for case in in_cohort])
        if not (traces.spellings or before):
            raise InputError(f"{context.name} has no patient {patient}. Nothing was erased.")
        trained = sorted(traces.trained.union(*(event.versions for event in before)))
        if not before or traces.trained:
            user = context.actor.name
            add_event(
                tx,
                StudyEvent(kind=EventKind.FORGOTTEN, subject=digest, versions=trained, user=user),
            )

    others = [StudyContext(context.home, n, context.actor) for n in studies if n != context.name]
    if traces.cache_keys or _has_files(context):
        _clear_cache(context, [case for case in cohort if case.patient_id not in theirs], others)
    staging = Staging.of(context.home, context.study)
    staging.remove(staging.patient(patient))
    forget_named(staging, theirs)
    notes += _remove_copies(context.home)
    if traces.reports:
        notes.append(f"The PACS keeps the {traces.reports:,} reports that were sent on them.")
    context.ledger.compact()
    refresh_monitoring(context)
    return Forgotten(
        study=context.name,
        cases=len(traces.cases),
        trained_on=tuple(trained),
        judged_on=tuple(sorted(traces.judged)),
        files=tuple(sorted(set(_files(context, traces, theirs, in_cohort)))),
        other_studies=tuple(other.name for other in others if _has_patient(other, patient)),
        notes=tuple(notes),
    )


def void(
    study: StudySource, case_id: str, *, reason: str = "", home: Location | None = None
) -> Voided:
    """Withdraw the score of a case that was filed under the wrong patient."""
    context, out, notes = StudyContext.open(study, home), None, []
    context.version(None)
    with context.write() as tx:
        patient, outcomes = void_case(tx, case_id, context.actor, reason)
        versions = [version.number for version in all_versions(tx)]
        if versions and ("patient", patient) in trained_on(tx, versions[-1]):
            notes.append(f"Version {versions[-1]} was trained on this patient. Retrain.")
    try:
        require_not_held(context)
        out = deliver(context)
    except ServiceError as error:
        notes.append(f"The next run tells the outbox. {error}")
    notes += send_reports(context).notes
    refresh_monitoring(context)
    return Voided(
        study=context.name,
        case_id=case_id,
        patient_id=patient,
        outcomes_dropped=outcomes,
        out=out,
        notes=tuple(notes),
    )


def _has_files(context: StudyContext) -> bool:
    return bool(context.study.extractor.columns())


def _has_patient(context: StudyContext, patient: str) -> bool:
    with context.read() as tx:
        return knows(tx, Patients(tx.study, frozenset([patient_digest(tx.study, patient)])))


def _identified(context: StudyContext, cases: Sequence[Case]) -> list[Case]:
    if not cases:
        return []
    return Extraction(context.extractor, Workers(context.home, _no_cluster), alone=True).identify(
        cases
    )


def _no_cluster() -> NoReturn:
    raise AssertionError("Digests need no worker.")


def _clear_cache(
    context: StudyContext, remaining: Sequence[Case], others: Sequence[StudyContext]
) -> None:
    """Keep only the features that are known to be someone else's.

    An entry does not say whose it is, and a patient's may stem from files that are gone or from
    options that have changed, so looking for theirs would miss some.
    """
    cases, cache = list(remaining), context.home.cache
    for other in others:
        with suppress(InputError):
            cases += _identified(other, other.cohort_at_hand().cases) if _has_files(other) else []
    entries = [*cache.keys(PREFIX), *cache.keys(SCRATCH)]
    kept = scored_keys(context.ledger) | {case.cache_key for case in cases if case.cache_key}
    cache.delete(entry.key for entry in unused_entries(entries, kept))
    own = re.compile(rf"checkpoints/{re.escape(context.name)}-[0-9a-f]+(-\d+)?/")
    cache.delete(entry.key for entry in cache.keys("checkpoints/") if own.match(entry.key))


def _remove_copies(home: Home) -> list[str]:
    sweep(home.path)
    # Release 0.1.0 wrote these pages, with the reasons that people had typed.
    for page in home.path.glob("reports/*/index.html"):
        page.unlink()
    shutil.rmtree(home.path / "mirror", ignore_errors=True)
    copies = [*home.path.glob(f"copies/*/{LEDGER}*"), *home.path.glob("copies/*/ledger/*.csv")]
    for copy in copies:
        copy.unlink()
    return ["The copies of the ledger that upgrades had saved were deleted."] * bool(copies)


def _files(
    context: StudyContext, traces: Traces, theirs: Patients, in_cohort: Sequence[Case]
) -> Iterator[str]:
    study, columns = context.study, {column.name for column in context.study.extractor.columns()}
    explained = study.path.with_name(f"{study.name}-explained")
    places = [
        *([study.cohort.table] if in_cohort else []),
        *(study.schedule.inbox / table for table in traces.inbox_tables),
        *traces.other_tables,
        *(cell for row in traces.records for name, cell in row.cells.items() if name in columns),
        *(explained / f"{file_stem(case)}.html" for case in traces.cases),
    ]
    for place in map(str, places):
        if place.startswith("s3://") or (place.startswith("/") and Path(place).exists()):
            yield place
    for file in outbox_files(context):
        try:
            holds = any(row.patient_id in theirs for row in file.rows())
        except InputError:
            holds = any(name.encode() in file.path.read_bytes() for name in traces.spellings)
        if holds:
            yield str(file.path)
