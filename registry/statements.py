"""What a table said of a case, and whether that has changed."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.records import Record
from thyroflow.registry.schema import inbox_tables
from thyroflow.tasks.core.text import folded
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.labels import label_key

Key = tuple[str, str]
"""A case's ID and its patient's. Another patient's row under the same ID is another matter."""


@dataclass(frozen=True)
class Statement:
    """A case's inputs as one table gave them to one version."""

    source: str
    saved: float
    """When the row last changed in that table, in seconds since the epoch."""
    version: int
    inputs: Mapping[str, str]
    record: Record

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(row.source, row.saved, row.version, row.inputs, Record.from_json(row.record))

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


def said_by(book: Book, source: str) -> dict[Key, Statement]:
    """A table's rows as they were last seen, also those that were nothing new."""
    table = book.last(inbox_tables, inbox_tables.c.source == source)
    return {
        (case_id, patient_id): Statement(source, saved, version, inputs, Record.from_json(record))
        for case_id, patient_id, saved, version, inputs, record in (table.said if table else ())
    }


def remember_table(
    book: Book, source: str, said: Mapping[Key, Statement], locations: list[str], stamp: str
) -> None:
    rows = [(*key, s.saved, s.version, s.inputs, s.record.to_json()) for key, s in said.items()]
    book.delete(inbox_tables, inbox_tables.c.source == source)
    book.add(inbox_tables, source=source, said=rows, locations=locations, stamp=stamp)
