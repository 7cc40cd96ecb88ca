"""Committing one pass over the inbox to the ledger, in one transaction."""

from collections import Counter
from dataclasses import dataclass

from thyroflow.flows.context import RunContext
from thyroflow.flows.failures import LOG
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.intake.folders import require_folders
from thyroflow.flows.steps.intake.inbox import InboxScan
from thyroflow.flows.steps.intake.plan import ScoringPlan
from thyroflow.flows.steps.scoring import Scored
from thyroflow.registry.alerts import AlertKind, set_alerts
from thyroflow.registry.inbox_rows import mark_tried, save_tables
from thyroflow.registry.runs import RunKind, RunRecord, add_run, inbox_revision
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.registry.study_events import forgotten
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.score import Score, count_by_status

_STUCK = {
    ReasonCode.UNMOUNTED: "a folder in data_roots is empty, as a share is when it is not mounted. "
    "Mount it.",
    ReasonCode.FAULT: f"of a fault in thyroflow. Please report it, with {LOG} from the home.",
}
"""Why cases wait, where waiting alone will not mend it."""


@dataclass(frozen=True)
class InboxRun:
    record: RunRecord
    scored: Scored
    waiting: int
    forgotten: int
    stuck: dict[ReasonCode, str]
    """A sentence for each reason in `_STUCK` that applies."""
    replacements: list[Score]
    """The new scores of the cases that a withdrawn version had scored."""


@stage("record")
def commit(run: RunContext, scan: InboxScan, plan: ScoringPlan, scored: Scored) -> InboxRun | None:
    """Record the run and its scores, unless the ledger has changed since the scan."""
    version, scored = plan.version, plan.to_deliver(scored)
    waiting = [case for case, score in scored if score.waits]
    codes = Counter(score.reason_code for _, score in scored)
    stuck = {
        code: f"{codes[code]:,} of the inbox's cases must wait because {why}"
        for code, why in _STUCK.items()
        if codes[code]
    }
    scored = [(case, score) for case, score in scored if not score.waits]
    tables = plan.seen_tables(scored, waiting, scan.marked)
    # A share that went during the run would have made its cases' files look missing.
    require_folders(run)
    with run.write() as tx:
        if (inbox_revision(tx), forgotten(tx)) != (scan.revision, scan.gone):
            return None
        set_alerts(tx, AlertKind.WAITING, {code.value: text for code, text in stuck.items()})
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
        save_tables(tx, tables, version.number)
        mark_tried(tx, scan.spared, version.number)
    withdrawn = {row.case_id for row in plan.withdrawn}
    replacements = [score for _, score in scored if score.case_id in withdrawn]
    return InboxRun(
        record, scored, scan.waiting + len(waiting), scan.forgotten, stuck, replacements
    )
