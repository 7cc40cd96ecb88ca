"""A table once it is read: named columns of text."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

from thyroflow.tasks.core.errors import printable
from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.tables.dates import DAY_ZERO


@dataclass(frozen=True)
class Table:
    name: str
    headers: Sequence[str]
    columns: Sequence[list[str]]
    rows: Sequence[int]
    """Each row's number, as a spreadsheet shows it."""
    delimiter: str | None = None
    sheet: str | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why a row's cells cannot be trusted, by its position."""
    notes: Sequence[str] = ()
    """Which of the file's rows are no cases. They name no patient."""
    code_page: str | None = None
    """What a text file that is not Unicode was read with."""
    units: Mapping[int, str] = field(default_factory=dict)
    """From a row of units under the header, by position."""
    day_zero: date = DAY_ZERO

    @property
    def encoding_hint(self) -> str:
        """For a message about headers or labels, after a space; empty if none can be garbled."""
        if self.code_page is None:
            return ""
        return (
            f" The table is not UTF-8 and was read as {self.code_page}. If its text is garbled, "
            'set encoding under [cohort], as in encoding = "cp949".'
        )

    @cached_property
    def places(self) -> Sequence[str]:
        name = printable(self.name)
        return [f"{name} row {number}" for number in self.rows]

    def place(self, position: int) -> str:
        return self.places[position]

    def matches(self, header: str) -> list[int]:
        """The positions of the columns so named, or else so named in another case or spacing."""
        alike = self._by_key.get(header_key(header), [])
        return [each for each in alike if self.headers[each] == header] or alike

    def has(self, kind: type[str], cells: list[str]) -> bool:
        """Whether a column has a cell of a kind that only a file with types can give."""
        return self.delimiter is None and kind in set(map(type, cells))

    def differ(self, positions: list[int]) -> bool:
        """Whether these columns are more than copies of one another."""
        return any(self.columns[other] != self.columns[positions[0]] for other in positions[1:])

    def without_faults(self, but: Collection[int]) -> Self:
        """Blank where a row is out of line, lest a name that slipped be taken for a category."""
        columns = [
            cells if at in but else ["" if n in self.faults else c for n, c in enumerate(cells)]
            for at, cells in enumerate(self.columns)
        ]
        return replace(self, columns=columns)

    @cached_property
    def _by_key(self) -> Mapping[str, list[int]]:
        positions = defaultdict(list)
        for position, header in enumerate(self.headers):
            positions[header_key(header)].append(position)
        return positions
