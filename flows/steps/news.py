"""Which cases a run of the inbox must answer, so that each is answered once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from thyroflow.flows.steps.extraction import GONE, Found
from thyroflow.flows.steps.inbox import UNMOUNTED, Arrival
from thyroflow.flows.steps.scoring import Pending, Scoring
from thyroflow.registry.ledger import Row
from thyroflow.registry.pasts import Past
from thyroflow.registry.records import Record
from thyroflow.registry.scores import Channel, Entry
from thyroflow.registry.statements import Key, Statement
from thyroflow.tasks.scoring.score import Status


@dataclass
class News:
    """Consider every table that has arrived, the oldest first, and then `close`.

    Of the rows on a case, the one that changed last counts.
    """

    scoring: Scoring
    past: Mapping[str, Past]
    rescore: bool
    pending: dict[Key, Pending] = field(default_factory=dict)
    overruled: dict[Key, tuple[str, str]] = field(default_factory=dict)
    """Rows that arrived after their correction: each one's table, and a sentence."""
    _answered: dict[Key, Row] = field(default_factory=dict)
    """For a pending case, the row whose answer need not be given twice."""
    _latest: dict[Key, Statement] = field(default_factory=dict)
    _held: dict[Key, Found | None] = field(default_factory=dict)
    """Every case seen, with a row that has its latest inputs if a table still holds one."""
    _owners: dict[str, str] = field(default_factory=dict)

    def consider(self, table: Arrival) -> None:
        """Also brings `table.said` up to date."""
        for found in map(self._refuse_reused_id, table.cases):
            key = found.measured.case.case_id, found.measured.case.patient_id
            own = table.said.get(key)
            # A table that is put back from a backup has changed now, whatever its date.
            when = table.stamp.changed if own else min(table.stamp.saved, table.stamp.changed)
            now = self.scoring.statement(found.measured, table.source, when)
            if unchanged := bool(own and now.repeats(own)):
                now = replace(now, saved=table.said[key].saved)
            else:
                table.said[key] = now
            self._weigh(key, found, now, unchanged=unchanged)

    def close(self, withdrawn: Sequence[Row]) -> None:
        """Add the unchanged cases that are owed another answer."""
        for row in withdrawn:
            self._again(row)
        for key, found in self._held.items():
            for row in self._delivered(key)[-1:] if key not in self.pending else ():
                if self.rescore:
                    self._again(row)
                elif row.status != Status.SCORED and self._may_differ(row, found):
                    self._again(row)
                    self._answered[key] = row

    def worth_telling(self, entries: Sequence[Entry]) -> list[Entry]:
        """A second try that gives a case no risk for the same reason has nothing to add."""
        return [
            entry
            for key, entry in zip(self.pending, entries, strict=True)
            if (before := self._answered.get(key)) is None
            or (entry.score.status, entry.score.reason) != (before.status, before.reason)
        ]

    def _weigh(self, key: Key, found: Found, now: Statement, *, unchanged: bool) -> None:
        rows, held = self._delivered(key), self._held.setdefault(key, None)
        latest = self._latest.get(key) or (Statement.of(rows[-1]) if rows else None)
        if latest and now.repeats(latest):
            if held is None or not found.measured.problem:
                self._held[key] = found
        elif (
            latest is None
            or latest.source == now.source
            or (now.saved > latest.saved if unchanged else now.saved >= latest.saved)
        ):
            self._latest[key], self.pending[key] = now, Pending(found, now.source, now.saved)
        elif not (unchanged or any(now.repeats(Statement.of(row)) for row in rows)):
            self.overruled[key] = (
                now.source,
                f"{now.record.place} is not scored, since {latest.source} was saved later and "
                "gives the case other inputs. To make it count, save its table under a new name.",
            )

    def _may_differ(self, row: Row, found: Found | None) -> bool:
        """Whether a case that got no risk could now get one, or another reason."""
        if row.version != self.scoring.version:
            return True
        if found is None:
            return False
        if found.measured.problem:
            return not Record.from_json(row.record).digests
        return bool(row.reason == GONE)

    def _delivered(self, key: Key) -> list[Row]:
        return self.past.get(key[0], Past()).delivered(key[1])

    def _refuse_reused_id(self, found: Found) -> Found:
        case = found.measured.case
        owner = self.past.get(case.case_id, Past()).owner or self._owners.get(case.case_id)
        if owner and owner != case.patient_id:
            why = f"{case.case_id} is already the ID of another patient's case. Give it a new one."
            return found.refused(why)
        if not found.measured.problem:
            self._owners[case.case_id] = case.patient_id
        return found

    def _again(self, row: Row) -> None:
        key, record = (row.case_id, row.patient_id), Record.from_json(row.record)
        if key in self.pending:
            return
        found = self._held.get(key) if row.channel == Channel.INBOX else None
        if found is None or (record.digests and not found.measured.digests):
            recalled = self._refuse_reused_id(self.scoring.recall(record))
            if not (found and found.measured.problem == UNMOUNTED and recalled.measured.problem):
                found = recalled
        assert found
        self.pending[key] = Pending(found, row.source, row.saved, again=True)
