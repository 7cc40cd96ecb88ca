"""A case in memory: its row, then its files' digests, then its features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Protocol, Self

from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.extractor import Features

Value = float | str | None


class FileStamp(Protocol):
    """Equal for as long as a file is unchanged."""

    @property
    def size(self) -> int: ...
    @property
    def changed(self) -> float: ...
    @property
    def tag(self) -> str: ...


@dataclass(frozen=True)
class CaseFiles:
    """What a worker needs of a case. It holds no ID and no outcome."""

    locations: Mapping[str, tuple[str, ...]]
    """By column: the file that the table names, then those that are read with it."""
    stamps: Mapping[str, FileStamp | None]
    """By location, as they were when the case was located. None for a missing file."""
    numbers: Mapping[str, float]
    texts: Mapping[str, str]


@dataclass(frozen=True)
class Origin:
    """Where a case that is to be scored came from."""

    source: str = ""
    saved: float = 0
    """When its row last changed, in seconds since the epoch, if its table is in the inbox."""
    again: bool = False
    """Whether it was scored before, and so does not count for drift."""


@dataclass(frozen=True)
class Case:
    case_id: str
    patient_id: str
    place: str
    """Such as "cases.xlsx row 14", for messages."""
    cells: Mapping[str, str]
    """The whole row in canonical spelling, from which the case can be read again."""
    values: Mapping[str, Value]
    """Covariates, ratios and the columns that the learner adds. None is a blank."""
    files: Mapping[str, str]
    """The extractor's files, by column: absolute paths or `s3://` addresses."""
    numbers: Mapping[str, float]
    texts: Mapping[str, str]
    """With `numbers`, the extractor's other cells."""
    outcome: bool | None = None
    stratum: str | None = None
    group: str | None = None
    """Its cell in the `groups` column of `[model]`."""
    holdout_key: str | date | None = None
    """Its cell in the column that `[holdout]` names."""
    ineligible: str | None = None
    """Why `[cohort.eligible]` leaves it out."""
    problem: str | None = None
    """Why it is rejected, naming the column and the value."""
    unnamed: bool = field(default=False, compare=False)
    """Whether its table has no `case_id` column, so that its ID is generated."""
    problem_code: ReasonCode = ReasonCode.INVALID_ROW
    """The kind of `problem`, if there is one."""
    origin: Origin = Origin()
    located: CaseFiles | None = None
    """Set while there are files to read: not once it is rejected, or recalled from the cache."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of its files, by column."""
    images: tuple[str, ...] = ()
    """The digests that tie it to other patients."""
    cache_key: str | None = None
    features: Features = field(default_factory=Features)

    @property
    def filled(self) -> set[str]:
        """The extractor's columns in which it has a cell."""
        return {*self.files, *self.numbers, *self.texts}

    def rejected(self, problem: str, code: ReasonCode) -> Self:
        return replace(self, problem=problem, problem_code=code, located=None)

    def has_problem(self, code: ReasonCode) -> bool:
        return self.problem is not None and self.problem_code is code

    def inputs(self, columns: Iterable[str]) -> dict[str, str]:
        """Its cells in `columns`, with each file's digest in place of its path."""
        return {name: self.digests.get(name) or self.cells.get(name, "") for name in columns}
