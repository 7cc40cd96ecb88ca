"""The inputs that a table gave for a case, and whether they have changed."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from sqlalchemy import PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Json, StudyRow
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.core.text import folded
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.labels import label_key

CaseKey = tuple[str, str]
"""A case's ID and its patient's, since a table may reuse a case ID for another patient."""
_StoredRow = tuple[str, str, float, int, dict[str, str], CaseRecord]


@dataclass(frozen=True)
class InputSnapshot:
    """A case's inputs as one table gave them to one version."""

    source: str
    saved: float
    """When the row last changed in that table, in seconds since the epoch."""
    version: int
    inputs: dict[str, str]
    record: CaseRecord

    @classmethod
    def of(cls, row: ScoreRecord) -> Self:
        return cls(row.source, row.saved, row.version, row.inputs, row.record)

    def repeats(self, earlier: Self) -> bool:
        """Whether nothing that either version reads has changed."""
        return self.inputs == earlier.inputs or all(
            self._repeats(earlier, name) for name in {*self.inputs, *earlier.inputs}
        )

    def _repeats(self, earlier: Self, name: str) -> bool:
        now, then = self.record, earlier.record
        both_read = name in self.inputs and name in earlier.inputs
        if name in now.digests:
            return not both_read or now.digests[name] == then.digests.get(name)
        if name in then.digests:
            # Clearing away a case's files, or moving its table from them, is no correction.
            names = {folded(posixpath.basename(each.cells.get(name, ""))) for each in (now, then)}
            return not both_read or len(names) == 1
        if both_read and self.version == earlier.version:
            return self.inputs[name] == earlier.inputs[name]
        if both_read or (name in now.cells and name in then.cells):
            # Each version has its own spelling of the categories that it reads.
            return _key(now.cells.get(name, "")) == _key(then.cells.get(name, ""))
        return True


def _key(cell: str) -> str:
    return "" if is_blank(cell) else label_key(cell)


class InboxTableRecord(StudyRow):
    __tablename__ = "inbox_tables"
    __table_args__ = (PrimaryKeyConstraint("study", "source"),)
    source: Mapped[str]
    rows: Mapped[list[_StoredRow]] = mapped_column("said", Json(list[_StoredRow]), deferred=True)
    locations: Mapped[list[str]] = mapped_column(Json)
    """Of its cases' files."""
    stamp: Mapped[str]
    """While it holds, the table is not read again. Empty if any of its cases waits."""


def known_tables(tx: StudyTransaction) -> dict[str, InboxTableRecord]:
    return {table.source: table for table in tx.rows(InboxTableRecord)}


def table_snapshots(tx: StudyTransaction, source: str) -> dict[CaseKey, InputSnapshot]:
    """A table's rows as they were last seen, also those that were not scored."""
    table = tx.last(InboxTableRecord, InboxTableRecord.source == source)
    return {row[:2]: InputSnapshot(source, *row[2:]) for row in (table.rows if table else ())}


def save_table(
    tx: StudyTransaction,
    source: str,
    snapshots: Mapping[CaseKey, InputSnapshot],
    locations: list[str],
    stamp: str,
) -> None:
    rows = [(*key, s.saved, s.version, s.inputs, s.record) for key, s in snapshots.items()]
    tx.delete(InboxTableRecord, InboxTableRecord.source == source)
    tx.add(InboxTableRecord(source=source, rows=rows, locations=locations, stamp=stamp))
