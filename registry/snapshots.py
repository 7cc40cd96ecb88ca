"""The inputs that a table gave for a case, and whether they have changed."""

import posixpath
from dataclasses import dataclass, replace
from typing import Self

from thyroflow.registry.records import CaseRecord
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.core.text import folded
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.labels import label_key
from thyroflow.tasks.tables.quantities import quantity

CaseKey = tuple[str, str]
"""A case's ID and its patient's, since a table may reuse a case ID for another patient."""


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

    def repeats_cells(self, earlier: Self) -> bool:
        """Whether the row is as it was, whatever has become of the files that it names."""
        return self._with_paths().repeats(earlier._with_paths())

    def _with_paths(self) -> Self:
        paths = {name: self.record.cells.get(name, "") for name in self.record.digests}
        inputs = {name: paths.get(name, cell) for name, cell in self.inputs.items()}
        return replace(self, inputs=inputs, record=replace(self.record, digests={}))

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
            return _same(now.cells.get(name, ""), then.cells.get(name, ""))
        return True


def _same(one: str, other: str) -> bool:
    """Only a version that reads a column as numbers takes the units off its cells."""
    first, second = quantity(one), quantity(other)
    if first and second and bool(first.unit) != bool(second.unit):
        return (first.bound, first.number.value) == (second.bound, second.number.value)
    return _key(one) == _key(other)


def _key(cell: str) -> str:
    return "" if is_blank(cell) else label_key(cell)
