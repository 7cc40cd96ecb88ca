"""The nightly flow: fetch, score and deliver what is new, and what a withdrawn version scored."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas import State

from thyroflow.flows.context import RunContext
from thyroflow.flows.failures import AlertedError
from thyroflow.flows.orchestration.stale_runs import skipped
from thyroflow.flows.results.scores import Scores
from thyroflow.flows.runs import open_run, reason_to_skip
from thyroflow.flows.steps.intake.commit import InboxRun, commit
from thyroflow.flows.steps.intake.delivery import deliver, with_place
from thyroflow.flows.steps.intake.drafts import draft_reports
from thyroflow.flows.steps.intake.examinations import Intake, expire_copies, take_examinations
from thyroflow.flows.steps.intake.inbox import scan_inbox
from thyroflow.flows.steps.intake.plan import plan_scoring
from thyroflow.flows.steps.intake.sending import Sent, send_reports
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.scoring import (
    load_for_scoring,
    record_drift,
    score_cases,
    score_with_challenger,
    scores_result,
)
from thyroflow.registry.runs import RunKind
from thyroflow.tasks.core.errors import ReasonCode


@flow(name="score", flow_run_name="score {study}")
def score_inbox(study: str, rescore: bool = False) -> Scores | State[Any]:
    """Score the new cases in the study's inbox with its champion, or with `rescore` all."""
    with open_run(study, RunKind.INBOX) as run:
        if reason := reason_to_skip(run, RunKind.INBOX):
            return skipped(reason)
        champion = load_for_scoring(run, run.require_champion())
        champion = replace(champion, extraction=replace(champion.extraction, faults_wait=True))
        intake = take_examinations(run, champion)
        committed = None
        # Start over if another run commits first. What was extracted is in the cache.
        while committed is None:
            scan = scan_inbox(run, champion, everything=rescore, staged=intake.staged)
            plan = plan_scoring(run, champion, scan, rescore=rescore)
            cases = champion.extraction.extract(plan.cases)
            scored = score_cases(champion, cases)
            committed = commit(run, scan, plan, scored)
        file = deliver(run)
        draft_reports(run, champion, committed.scored)
        sent = send_reports(run)
        if not committed.stuck:
            expire_copies(run, intake)
        if committed.scored:
            score_with_challenger(run, committed.record, committed.scored)
            record_drift(run, champion, committed.record)
        outage = intake.outage or sent.outage
        publish(run, heartbeat=not (committed.stuck or outage))
        if fault := committed.stuck.get(ReasonCode.FAULT):
            error = AlertedError(fault)
            error.add_note("\n".join(champion.extraction.traces))
            raise error
        if outage:
            raise AlertedError(outage)
        return _result(run, committed, file, intake, sent)


def _result(
    run: RunContext, committed: InboxRun, file: Path | None, intake: Intake, sent: Sent
) -> Scores:
    record, replacements = committed.record, committed.replacements
    missing = tuple(f"{s.case_id}: {s.reason}" for s in replacements if s.risk is None)
    scores = scores_result(
        run,
        record,
        [with_place(score, case.origin.source, case.place) for case, score in committed.scored],
        out=file,
        waiting=committed.waiting,
        forgotten=committed.forgotten,
        rescored=len(replacements) - len(missing),
        not_rescored=missing,
        broken_tables=tuple(problem for _, problem in record.problems),
        left_out={reason.value: count for reason, count in intake.left_out.items()},
        without_covariates=intake.without_covariates,
    )
    return scores.model_copy(update={"notes": (*scores.notes, *sent.notes)})
