"""Committing one pass over the inbox to the ledger, in one transaction."""

from dataclasses import dataclass

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.intake.inbox import InboxScan
from thyroflow.flows.steps.intake.plan import ScoringPlan
from thyroflow.flows.steps.scoring import Scored
from thyroflow.registry.runs import RunKind, RunRecord, add_run, inbox_revision
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.registry.snapshots import save_table
from thyroflow.tasks.scoring.score import Score, count_by_status


@dataclass(frozen=True)
class InboxRun:
    record: RunRecord
    scored: Scored
    waiting: int
    replacements: list[Score]
    """The new scores of the cases that a withdrawn version had scored."""


@stage("record")
def commit(run: RunContext, scan: InboxScan, plan: ScoringPlan, scored: Scored) -> InboxRun | None:
    """Record the run and its scores, unless another run has committed since the scan."""
    version, scored = plan.version, plan.to_deliver(scored)
    waiting = [case for case, score in scored if score.waits]
    scored = [(case, score) for case, score in scored if not score.waits]
    unfinished = {case.origin.source for case in waiting}
    with run.write() as tx:
        if inbox_revision(tx) != scan.revision:
            return None
        record = RunRecord(
            kind=RunKind.INBOX,
            started=run.started,
            version=version.number,
            rules=version.rules,
            undelivered=True,
            problems=[*scan.broken, *plan.outdated.values()],
            replaced=[] if waiting else plan.replaced,
            **count_by_status(score for _, score in scored),
        )
        add_scores(tx, add_run(tx, record), version.number, Channel.INBOX, scored, version.inputs)
        for table in scan.tables:
            stamp = "" if table.source in unfinished else table.finished
            save_table(tx, table.source, table.snapshots, table.locations, stamp)
    withdrawn = {row.case_id for row in plan.withdrawn}
    replacements = [score for _, score in scored if score.case_id in withdrawn]
    return InboxRun(record, scored, scan.waiting + len(waiting), replacements)
