"""Which cases a nightly run scores, so that each is scored once for each version of its inputs.

For each row, from the oldest table on, where "latest" is the case's last delivered inputs:

| the row                                                         | is                   |
| --------------------------------------------------------------- | -------------------- |
| uses a case ID that is another patient's                        | rejected             |
| is the first for its case                                       | scored               |
| repeats the latest                                              | left                 |
| differs, and is in the latest's table or was saved after it     | scored               |
| differs, is older, and was seen before                          | left                 |
| differs, is older, and is new                                   | left, and reported   |

Then, for each case that was left:

| the case                                                        | is                   |
| --------------------------------------------------------------- | -------------------- |
| has a risk by a withdrawn version                               | scored again         |
| is in the inbox, and `rescore` is set                           | scored again         |
| has no risk, and the champion is new or its files are back      | tried again, and     |
| was lost to a worker's failure not long ago, or is archived     | delivered if changed |

A voided row is left for as long as it is unchanged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.intake.case_ids import GeneratedIds
from thyroflow.flows.steps.intake.inbox import InboxScan, InboxTable
from thyroflow.flows.steps.intake.redrawn import apply_redrawn_boxes
from thyroflow.flows.steps.scoring import LoadedVersion, Scored
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, good_inbox_runs, last_good_run
from thyroflow.registry.score_history import ScoreHistory, score_histories, scores_to_replace
from thyroflow.registry.scores import Channel, ScoreRecord, newest_score_id, rejected_since
from thyroflow.registry.snapshots import CaseKey, InputSnapshot
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.score import Status

_PASSING = {ReasonCode.WORKER_FAILURE: timedelta(days=14), ReasonCode.ARCHIVED: timedelta(days=365)}
"""The reasons that may go away while the case's files stay the same, and for how long to try."""
_PROMPT_RETRIES = 3


@dataclass
class ScoringPlan:
    version: LoadedVersion
    histories: Mapping[str, ScoreHistory]
    withdrawn: Sequence[ScoreRecord]
    """The scores by withdrawn versions that this run replaces."""
    replaced: list[list[int | None]]
    """For `RunRecord.replaced`."""
    pending: dict[CaseKey, Case] = field(default_factory=dict)
    outdated: dict[CaseKey, tuple[str, str]] = field(default_factory=dict)
    """Rows that arrived after their correction: each one's table, and a sentence."""
    _retried: dict[CaseKey, ScoreRecord] = field(default_factory=dict)
    """For a case that is tried again, the row that it got before."""
    _latest: dict[CaseKey, InputSnapshot] = field(default_factory=dict)
    _seen: dict[CaseKey, Case | None] = field(default_factory=dict)
    """Every case in the tables, with a row that has its latest inputs if one still does."""
    _owners: dict[str, str] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        return list(self.pending.values())

    def to_deliver(self, scored: Scored) -> Scored:
        """Without the retries that would repeat the row that was delivered before."""
        return [
            (case, score)
            for case, score in scored
            if (before := self._retried.get((case.case_id, case.patient_id))) is None
            or (score.status, score.reason) != (before.status, before.reason)
        ]

    def add_table(self, table: InboxTable) -> None:
        """Also brings `table.snapshots` up to date."""
        standing = (case for case in table.cases if not self._is_voided(case))
        for case in map(self._reject_reused_id, standing):
            key = case.case_id, case.patient_id
            own = table.snapshots.get(key)
            # A table that is put back from a backup has changed now, whatever its date.
            when = table.stamp.changed if own else min(table.stamp.saved, table.stamp.changed)
            now = self.version.snapshot(case, table.source, when)
            if unchanged := bool(own and now.repeats(own)):
                now = replace(now, saved=table.snapshots[key].saved)
            else:
                table.snapshots[key] = now
            self._add_row(key, case, now, unchanged=unchanged)

    def add_repeats(self, lost: Sequence[ScoreRecord], *, rescore: bool) -> None:
        """Add the unchanged cases that are scored again."""
        for row in self.withdrawn:
            self._again(row)
        # Alone, the rows that abstained for their table's fault would be scored.
        doubted = {
            row.source
            for key in self._seen
            for row in self._delivered(key)[-1:]
            if row.reason_code is ReasonCode.TABLE_FAULT
        }
        for key, case in self._seen.items():
            for row in self._delivered(key)[-1:] if key not in self.pending else ():
                if rescore:
                    self._again(row)
                elif (row.status is not Status.SCORED and self._may_differ(row, case)) or (
                    row.status is Status.ABSTAINED and row.source in doubted
                ):
                    self._again(row)
                    self._retried[key] = row
        for row in lost:
            if (key := (row.case_id, row.patient_id)) not in self.pending:
                self._again(row)
                self._retried[key] = row

    def _is_voided(self, case: Case) -> bool:
        return any(
            row.reason_code is ReasonCode.VOIDED
            and self.version.snapshot(case).repeats(InputSnapshot.of(row))
            for row in self._delivered((case.case_id, case.patient_id))[-1:]
        )

    def _add_row(self, key: CaseKey, case: Case, now: InputSnapshot, *, unchanged: bool) -> None:
        rows, seen = self._delivered(key), self._seen.setdefault(key, None)
        latest = self._latest.get(key) or (InputSnapshot.of(rows[-1]) if rows else None)
        if latest and now.repeats(latest):
            if seen is None or not case.problem:
                self._seen[key] = case
        elif (
            latest is None
            or latest.source == now.source
            or (now.saved > latest.saved if unchanged else now.saved >= latest.saved)
        ):
            self._latest[key] = now
            self.pending[key] = replace(case, origin=Origin(now.source, now.saved))
        elif not (unchanged or any(now.repeats(InputSnapshot.of(row)) for row in rows)):
            self.outdated[key] = (
                now.source,
                f"{now.record.place} is not scored, since {latest.source} was saved later and "
                "gives the case other inputs. To make it count, save its table under a new name.",
            )

    def _may_differ(self, row: ScoreRecord, case: Case | None) -> bool:
        """Whether a case that got no risk could now get one, or another reason."""
        if row.reason_code is ReasonCode.VOIDED:
            return False
        if row.version != self.version.number:
            return True
        if case is None:
            return False
        if case.problem:
            return not row.record.digests
        return row.reason_code in (ReasonCode.FILES_GONE, ReasonCode.REUSED_CASE_ID)

    def _delivered(self, key: CaseKey) -> list[ScoreRecord]:
        return self.histories.get(key[0], ScoreHistory()).delivered(key[1])

    def _reject_reused_id(self, case: Case) -> Case:
        history = self.histories.get(case.case_id, ScoreHistory())
        owner = history.owner or self._owners.get(case.case_id)
        if owner and owner != case.patient_id:
            why = f"{case.case_id} is already the ID of another patient's case. Give it a new one."
            return case.rejected(why, ReasonCode.REUSED_CASE_ID)
        if not case.problem:
            self._owners[case.case_id] = case.patient_id
        return case

    def _again(self, row: ScoreRecord) -> None:
        key, origin = (row.case_id, row.patient_id), replace(row.origin, again=True)
        if key in self.pending:
            return
        case = self._seen.get(key) if row.channel is Channel.INBOX else None
        if case is None or (row.record.digests and not case.digests):
            recalled = self._reject_reused_id(self.version.recall(row.record, origin))
            if case is None or not (case.has_problem(ReasonCode.UNMOUNTED) and recalled.problem):
                case = recalled
        self.pending[key] = replace(case, origin=origin)


@stage("plan")
def plan_scoring(
    context: StudyContext, version: LoadedVersion, scan: InboxScan, *, rescore: bool
) -> ScoringPlan:
    """Choose the cases that are new, corrected, or due to be scored again."""
    ids = GeneratedIds(context, version)
    tables = [replace(table, cases=ids.restore(table.cases)) for table in scan.tables]
    with context.read() as tx:
        histories = score_histories(tx, {case.case_id for table in tables for case in table.cases})
        plan = ScoringPlan(version, histories, *_withdrawn_scores(tx, version.number))
        lost = _lost_cases(tx)
    for table in tables:
        plan.add_table(table)
    apply_redrawn_boxes(context, version, plan.pending)
    plan.add_repeats(lost, rescore=rescore)
    log(f"{len(plan.pending):,} cases to score; {len(plan.withdrawn):,} had a withdrawn risk.")
    return plan


def _lost_cases(tx: StudyTransaction) -> list[ScoreRecord]:
    """Tried by the next few runs, and then once a day: each try may take a case's time limit."""
    runs, today = good_inbox_runs(tx, _PROMPT_RETRIES), datetime.now(UTC)
    rows = [
        row
        for code, patience in _PASSING.items()
        for row in rejected_since(tx, [code], today - patience)
        if not runs or row.run >= runs[-1].id or runs[0].at.date() < today.date()
    ]
    histories = score_histories(tx, {row.case_id for row in rows})
    return [row for row in rows if histories[row.case_id].delivered(row.patient_id)[-1] is row]


def _withdrawn_scores(
    tx: StudyTransaction, champion: int
) -> tuple[list[ScoreRecord], list[list[int | None]]]:
    """The scores to replace, and a marker that spares later runs the search for them."""
    withdrawn = sorted(PromotionHistory.of(tx).withdrawn - {champion})
    newest = [[number, newest_score_id(tx, number)] for number in withdrawn]
    previous = last_good_run(tx, RunKind.INBOX)
    done = previous is not None and previous.replaced == newest
    return [] if done else scores_to_replace(tx, withdrawn), newest
