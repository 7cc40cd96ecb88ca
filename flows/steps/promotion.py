"""Promoting a version, and gating it again when the champion or its extractor has changed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.results.versions import ValidationResult
from thyroflow.flows.steps.evidence import ValidationSet, score_records
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.predictions import recall_cross_validation
from thyroflow.registry import models, promotion
from thyroflow.registry.actor import Actor
from thyroflow.registry.meanings import Meaning
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.standing import cohorts_to_meet, note_same_risks, same_model
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import (
    VerdictRecord,
    add_verdict,
    current_verdicts,
    find_version,
    fits_revision,
    judged_cases,
)
from thyroflow.tasks.core.errors import DamagedError, InputError, ReasonCode
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.twins.models import same_scores

_COMPARED_CASES = 200


def promote_version(
    run: RunContext, number: int, actor: Actor, override: str | None = None, note: str | None = None
) -> str | None:
    """Returns why the version is not the champion, if it is not."""
    with run.read() as tx:
        stale = promotion.stale_verdicts(tx, number)
    for verdict in stale:
        _gate_again(run, number, verdict)
    _meet_earlier_evidence(run, number)
    return _decide(run, number, actor, override, note)


def settle(run: RunContext, result: ValidationResult) -> ValidationResult:
    """Hold a new version against what is known of earlier ones. A failure there is its verdict."""
    elsewhere = tuple(_meet_earlier_evidence(run, result.version))
    failed = any(each.verdict is Verdict.FAIL for each in elsewhere)
    verdict = Verdict.FAIL if failed else result.verdict
    return with_standing(
        run, result.model_copy(update={"elsewhere": elsewhere, "verdict": verdict})
    )


def with_standing(run: RunContext, result: ValidationResult) -> ValidationResult:
    with run.read() as tx:
        champion = promotion.PromotionHistory.of(tx).champion
        objection = promotion.objection(tx, result.version)
    return result.model_copy(update={"objection": objection, "champion": champion})


def _meet_earlier_evidence(run: RunContext, number: int) -> list[ValidationResult]:
    """Gate a version on the failed cohorts that it has not met, and look for a withdrawn twin."""
    with run.read() as tx:
        met = {verdict.cohort for verdict in current_verdicts(tx, number)}
        unmet = [each for each in cohorts_to_meet(tx, number) if each.failure.cohort not in met]
    _compare_with_withdrawn(run, number)
    results = [
        _gate_again(run, number, each.latest, separate_ids=each.failure.separate_ids)
        for each in unmet
    ]
    return list(filter(None, results))


@stage("compare")
def _compare_with_withdrawn(run: RunContext, number: int) -> None:
    """An edit that leaves the risks as they were, such as one more row, makes no new model."""
    with run.read() as tx:
        withdrawn = promotion.PromotionHistory.of(tx).withdrawn
        if not withdrawn or withdrawn & same_model(tx, number) or find_version(tx, number).same_as:
            return
        records = relocated(run, Meaning.of_version(tx, number).cases[:_COMPARED_CASES])
    own = score_records(run, number, records)
    for other in sorted(withdrawn):
        if (
            own
            and (theirs := score_records(run, other, records))
            and same_scores(own.scores, theirs.scores)
        ):
            with run.write() as tx:
                note_same_risks(tx, number, other)
            return


def require_present_extractor(run: RunContext, number: int, scorer: Scorer) -> None:
    """A version whose extractor has changed must pass the gate on freshly extracted cases."""
    revision = scorer.extractor.revision
    with run.read() as tx:
        if fits_revision(tx, number, revision):
            return
        outdated = [v for v in current_verdicts(tx, number) if v.extractor_revision != revision]
    for verdict in outdated:
        _gate_again(run, number, verdict, needs_files=True)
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
def _gate_again(
    run: RunContext,
    number: int,
    earlier: VerdictRecord,
    *,
    needs_files: bool = False,
    separate_ids: bool = False,
) -> ValidationResult | None:
    """On the cohort of an earlier verdict.

    With `needs_files`, a cohort that is mostly gone is no evidence, and gets no verdict.
    """
    # Scoring seldom comes here, and the report's libraries take a second to import.
    from thyroflow.flows.steps.gating import gate, load_challenger

    challenger = load_challenger(run, number)
    with run.read() as tx:
        records = relocated(run, judged_cases(tx, earlier))
    schema = challenger.scorer.schema
    extraction = Extraction(challenger.scorer.extractor, run.workers)
    cases = extraction.extract([extraction.recall(record, schema) for record in records])
    if needs_files and 2 * sum(c.has_problem(ReasonCode.FILES_GONE) for c in cases) > len(cases):
        return None
    # Risks from cross-validation are one version's, and say nothing of a changed extractor.
    own = earlier.version == number and not needs_files
    recalled = recall_cross_validation(run, earlier, cases) if own else None
    counts = {"in the cohort": len(cases)}
    cohort = ValidationSet(
        cases,
        records,
        schema,
        counts,
        earlier.source,
        separate_ids or earlier.separate_ids,
        known_as=earlier.cohort,
        cross_validated=recalled,
    )
    gated = gate(run, challenger, cohort)
    with run.write() as tx:
        add_verdict(tx, gated.verdict)
    return gated.result


def relocated(run: RunContext, records: Sequence[CaseRecord]) -> list[CaseRecord]:
    """With the cohort's paths of today, as its folder may have moved. Digests still must match."""
    files = {}
    with suppress(InputError):
        files = {(case.case_id, case.patient_id): case.files for case in run.cohort.cases}
    return [
        replace(r, cells={**r.cells, **files.get((r.cells["case_id"], r.cells["patient_id"]), {})})
        for r in records
    ]
