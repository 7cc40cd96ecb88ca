"""Which cases a nightly run scores, so that each is scored once for each version of its inputs.

For each row, from the oldest table on, where "latest" is the case's last delivered inputs:

| the row                                                         | is                   |
| --------------------------------------------------------------- | -------------------- |
| uses a case ID that is another patient's                        | rejected             |
| is the first for its case                                       | scored               |
| repeats the latest                                              | left                 |
| repeats the latest's cells, and a file has changed              | scored               |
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

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.intake.case_ids import GeneratedIds
from thyroflow.flows.steps.intake.inbox import InboxScan, InboxTable
from thyroflow.flows.steps.intake.redrawn import apply_redrawn_boxes
from thyroflow.flows.steps.intake.unchanged import first_saved, withdrawn_scores
from thyroflow.flows.steps.scoring import LoadedVersion, Scored
from thyroflow.registry.inbox_rows import SeenRow, SeenTable, stored_rows
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.runs import good_inbox_runs
from thyroflow.registry.score_history import ScoreHistory, score_histories
from thyroflow.registry.scores import Channel, ScoreRecord, rejected_since
from thyroflow.registry.snapshots import CaseKey, InputSnapshot
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.score import Score, Status

_PASSING = {ReasonCode.WORKER_FAILURE: timedelta(days=14), ReasonCode.ARCHIVED: timedelta(days=365)}
"""The reasons that may go away while the case's files stay the same, and for how long to try."""
_PROMPT_RETRIES = 3
_OPEN = {*_PASSING, ReasonCode.TABLE_FAULT, ReasonCode.REUSED_CASE_ID}
"""The reasons that depend on more than the row, its files and the champion."""


@dataclass
class ScoringPlan:
    version: LoadedVersion
    histories: Mapping[str, ScoreHistory]
    stored: Mapping[CaseKey, Mapping[int, InputSnapshot]]
    """The rows that any table has had for the cases in `histories`, by number."""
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
    _tables: list[SeenTable] = field(default_factory=list)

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

    def add_table(self, table: InboxTable, cases: Sequence[Case]) -> None:
        """`cases` are those of its rows, under their lasting IDs."""
        rows, former = {}, {n: at for n, at in table.before.items() if n not in table.unchanged}
        for row, named in zip(table.rows, cases, strict=True):
            key, voided = (named.case_id, named.patient_id), self._is_voided(named)
            case = named if voided else self._reject_reused_id(named)
            now = self.version.snapshot(case, table.source, first_saved(table.stamp))
            unchanged = False
            for number, own in self.stored.get(key, {}).items():
                if (saved := former.pop(number, None)) is not None:
                    unchanged = now.repeats(own)
                    # A table that is put back from a backup has changed now, whatever its date.
                    same = unchanged or now.repeats_cells(own)
                    now = replace(now, saved=saved if same else table.stamp.changed)
            # A file that is there and gave no digest may be readable another night.
            read = case.digests or not case.files or None in row.files.values()
            lasting = read and set(case.files.values()) <= row.files.keys() and not voided
            rows[key] = SeenRow(now, row.files, row.mark if lasting else None)
            if not voided:
                self._add_row(key, case, now, unchanged=unchanged)
        self._tables.append(SeenTable(table.source, table.finished, rows, table.unchanged, former))

    def seen_tables(
        self, delivered: Scored, waiting: Collection[Case], marked: Collection[str]
    ) -> list[SeenTable]:
        """The tables once the run is recorded, with marks on the rows that need nothing more."""
        news = {(case.case_id, case.patient_id): (case, score) for case, score in delivered}
        held = {(case.case_id, case.patient_id) for case in waiting}
        unfinished = {case.origin.source for case in waiting}
        doubted = self._doubted() | {
            case.origin.source for case, s in delivered if s.reason_code is ReasonCode.TABLE_FAULT
        }

        def judged(key: CaseKey, row: SeenRow) -> SeenRow:
            last: Score | ScoreRecord
            if key in news:
                case, last = news[key]
                source, same = case.origin.source, self.version.inputs(case) == row.snapshot.inputs
            elif key not in held and (rows := self._delivered(key)):
                last = rows[-1]
                source, covered = last.source, all(name in marked for name in last.inputs)
                same = covered and row.snapshot.repeats(InputSnapshot.of(last))
            else:
                return replace(row, mark=None)
            in_doubt = last.status is Status.ABSTAINED and source in doubted
            closed = same and last.reason_code not in _OPEN and not in_doubt
            mark = row.mark if closed else None
            return SeenRow(row.snapshot, row.files, mark, last.status is Status.SCORED)

        return [
            replace(
                table,
                stamp="" if table.source in unfinished else table.stamp,
                rows={key: judged(key, row) for key, row in table.rows.items()},
            )
            for table in self._tables
        ]

    def add_repeats(self, lost: Sequence[ScoreRecord], *, rescore: bool) -> None:
        """Add the unchanged cases that are scored again."""
        for row in self.withdrawn:
            self._again(row)
        doubted = self._doubted()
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

    def _doubted(self) -> set[str]:
        """Alone, the rows that abstained for their table's fault would be scored."""
        return {
            row.source
            for key in self._seen
            for row in self._delivered(key)[-1:]
            if row.reason_code is ReasonCode.TABLE_FAULT
        }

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
            self._take(key, case, now)
        elif now.repeats_cells(latest):
            self._take(key, case, replace(now, saved=latest.saved))
        elif not (unchanged or any(now.repeats(InputSnapshot.of(row)) for row in rows)):
            self.outdated[key] = (
                now.source,
                f"{now.record.place} is not scored, since {latest.source} was saved later and "
                "gives the case other inputs. To make it count, save its table under a new name.",
            )

    def _take(self, key: CaseKey, case: Case, now: InputSnapshot) -> None:
        self._latest[key] = now
        self.pending[key] = replace(case, origin=Origin(now.source, now.saved))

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
    named = [ids.restore([row.case for row in table.rows]) for table in scan.tables]
    case_ids = {case.case_id for cases in named for case in cases}
    with context.read() as tx:
        histories, stored = score_histories(tx, case_ids), stored_rows(tx, case_ids)
        plan = ScoringPlan(version, histories, stored, *withdrawn_scores(tx, version.number))
        lost = _lost_cases(tx)
    for table, cases in zip(scan.tables, named, strict=True):
        plan.add_table(table, cases)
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
