"""Promoting a version, and gating it again when the champion or its extractor has changed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.evidence import ValidationSet
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.gating import gate, load_challenger
from thyroflow.registry import models, promotion
from thyroflow.registry.actor import Actor
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import (
    VerdictRecord,
    add_verdict,
    current_verdicts,
    fits_revision,
    judged_cases,
)
from thyroflow.tasks.core.errors import DamagedError, InputError, ReasonCode
from thyroflow.tasks.scoring.scorer import Scorer


def promote_version(
    run: RunContext, number: int, actor: Actor, override: str | None = None, note: str | None = None
) -> str | None:
    """Returns why the version is not the champion, if it is not."""
    with run.read() as tx:
        stale = promotion.stale_verdicts(tx, number)
    for verdict in stale:
        _gate_again(run, verdict)
    return _decide(run, number, actor, override, note)


def require_present_extractor(run: RunContext, number: int, scorer: Scorer) -> None:
    """A version whose extractor has changed must pass the gate on freshly extracted cases."""
    revision = scorer.extractor.revision
    with run.read() as tx:
        if fits_revision(tx, number, revision):
            return
        outdated = [v for v in current_verdicts(tx, number) if v.extractor_revision != revision]
    for verdict in outdated:
        _gate_again(run, verdict, needs_files=True)
    with run.read() as tx:
        if not fits_revision(tx, number, revision):
            raise DamagedError(
                f"This release measures the features of version {number} differently, and it has "
                "not passed the gate with them, so its cases wait. Retrain with thyroflow train "
                "--promote, or run thyroflow validate on a cohort whose files are there."
            )
    models.accept_revision(MlflowRun(run.mlflow, run.version(number).mlflow_run), revision)


@stage("promote")
def _decide(
    run: RunContext, number: int, actor: Actor, override: str | None, note: str | None
) -> str | None:
    approvals = run.study.gate.approvals
    with run.write() as tx:
        refusal = promotion.promote(tx, number, actor, override, note=note, approvals=approvals)
    log(refusal or f"Version {number} is the champion.")
    return refusal


@stage("gate again")
def _gate_again(run: RunContext, earlier: VerdictRecord, *, needs_files: bool = False) -> None:
    """With `needs_files`, a cohort that is mostly gone is no evidence, and gets no verdict."""
    challenger = load_challenger(run, earlier.version)
    with run.read() as tx:
        records = _relocated(run, judged_cases(tx, earlier))
    schema = challenger.scorer.schema
    extraction = Extraction(challenger.scorer.extractor, run.workers)
    cases = extraction.extract([extraction.recall(record, schema) for record in records])
    if needs_files and 2 * sum(c.has_problem(ReasonCode.FILES_GONE) for c in cases) > len(cases):
        return
    counts = {"in the cohort": len(cases)}
    cohort = ValidationSet(cases, records, schema, counts, earlier.source, earlier.separate_ids)
    _, verdict = gate(run, challenger, cohort)
    with run.write() as tx:
        add_verdict(tx, verdict)


def _relocated(run: RunContext, records: Sequence[CaseRecord]) -> list[CaseRecord]:
    """With the cohort's paths of today, as its folder may have moved. Digests still must match."""
    files = {}
    with suppress(InputError):
        files = {(case.case_id, case.patient_id): case.files for case in run.cohort.cases}
    return [
        replace(r, cells={**r.cells, **files.get((r.cells["case_id"], r.cells["patient_id"]), {})})
        for r in records
    ]
