"""What a source other than the inbox's own tables hands to the nightly run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thyroflow.infra.storage import Stamp
from thyroflow.tasks.core.case import Case


@dataclass(frozen=True)
class StagedTable:
    """Rows as an inbox table would give them. Their files are thyroflow's own, and are still."""

    source: str
    """Never the name of a table in the inbox."""
    stamp: Stamp
    """Its tag changes whenever a row does."""
    cases: Sequence[Case]


@dataclass(frozen=True)
class Staged:
    tables: Sequence[StagedTable] = ()
    not_cases: frozenset[Path] = frozenset()
    """The inbox's tables that the source has read, and that list no cases of their own."""
    broken: Sequence[tuple[str, str]] = ()
    """Each table or file with its fault."""
    waiting: int = 0
