"""Finding the cases in a study's inbox whose files have settled. Nothing there is changed."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.intake.sources import Staged, StagedTable
from thyroflow.flows.steps.intake.unchanged import Memory, Repeat
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra import storage
from thyroflow.infra.storage import Stamp
from thyroflow.registry.inbox_rows import Tags
from thyroflow.registry.runs import inbox_revision
from thyroflow.registry.study_events import Patients, forgotten
from thyroflow.tasks.core.case import Case, FileStamp
from thyroflow.tasks.core.errors import InputError, ReasonCode, printable
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.tables.cases import read_cases, without_collection
from thyroflow.tasks.tables.table import TABLE_SUFFIXES

# Workbooks that cannot be read are taken up too, so that they are reported and not overlooked.
_SUFFIXES = (*TABLE_SUFFIXES, ".xls", ".ods")
_UNMOUNTED = "Its folder in data_roots is empty, as a share is when it is not mounted."
_NOTHING_STAGED = Staged()


@dataclass(frozen=True)
class InboxRow:
    case: Case
    """With its files' digests."""
    mark: int
    files: Tags


@dataclass(frozen=True)
class InboxTable:
    source: str
    stamp: Stamp
    rows: Sequence[InboxRow]
    """Those that may be news."""
    unchanged: dict[int, float]
    """The others, by their numbers in the ledger, with the times at which they last changed."""
    before: dict[int, float]
    """Likewise the rows that it had before."""
    finished: str
    """While this stamp holds, reading it gives the same rows. Empty if any of its cases waits."""


@dataclass
class InboxScan:
    revision: int
    """Of the ledger's inbox scores, when the scan began."""
    gone: Patients
    """Those who had been forgotten by then."""
    marked: Collection[str] = ()
    """The columns that the rows' marks cover."""
    tables: list[InboxTable] = field(default_factory=list)
    """Those that were read, in the order in which they were saved."""
    spared: list[str] = field(default_factory=list)
    """Those in which a new champion has nothing to do."""
    broken: list[tuple[str, str]] = field(default_factory=list)
    """Each table or folder with its fault."""
    waiting: int = 0
    forgotten: int = 0


@dataclass(frozen=True)
class _Read:
    """A table's rows, each with what the ledger has of it if it is unchanged."""

    source: str
    stamp: Stamp
    staged: bool
    before: dict[int, float]
    rows: list[tuple[Case, int, Repeat | None]]


@stage("read the inbox")
def scan_inbox(
    context: StudyContext,
    version: LoadedVersion,
    *,
    everything: bool,
    staged: Staged = _NOTHING_STAGED,
) -> InboxScan:
    """Find the rows that are new or changed, or with `everything` all of them."""
    with without_collection():
        scan = _Inbox(context, version, everything).scan(staged)
    log(f"{len(scan.tables):,} tables read, {len(scan.broken):,} broken, {scan.waiting:,} waiting.")
    return scan


def within_roots(schedule: Schedule, location: str) -> bool:
    """Whether a file is in the inbox or under one of `data_roots`, with links followed."""
    if location.startswith("s3://"):
        prefixes = tuple(root.rstrip("/") + "/" for root in schedule.data_roots)
        return location.startswith(prefixes) and ".." not in location.split("/")
    real = Path(os.path.realpath(location))
    return any(real.is_relative_to(root) for root in (str(schedule.inbox), *schedule.data_roots))


class _Inbox:
    def __init__(self, context: StudyContext, version: LoadedVersion, everything: bool) -> None:
        self._version, self._schedule = version, context.study.schedule
        with context.read() as tx:
            self._found = InboxScan(inbox_revision(tx), forgotten(tx))
        self._memory = Memory(context, version, everything)

    def scan(self, staged: Staged) -> InboxScan:
        found = self._found
        found.marked = set(self._memory.columns)
        found.waiting, found.broken = staged.waiting, list(staged.broken)
        tables: list[tuple[str, Stamp, Path | StagedTable]] = [
            *((self._source(p), s, p) for p, s in self._tables() if p not in staged.not_cases),
            *((table.source, table.stamp, table) for table in staged.tables),
        ]
        tables.sort(key=lambda each: each[1].saved)
        wanted, found.spared = self._memory.choose({name: stamp for name, stamp, _ in tables})
        read = [each for table in tables if table[0] in wanted and (each := self._read(*table))]
        # What a row means depends on its case's other rows and, without IDs, on its patient's.
        news = [case for table in read for case, _, repeat in table.rows if repeat is None]
        cases = self._memory.due | {case.case_id for case in news}
        patients = {case.patient_id for case in news if case.unnamed}
        found.tables = [self._identified(table, cases, patients) for table in read]
        return found

    def _read(self, source: str, stamp: Stamp, table: Path | StagedTable) -> _Read | None:
        staged = isinstance(table, StagedTable)
        cases = table.cases if isinstance(table, StagedTable) else self._cases(table, stamp)
        if cases is None:
            return None
        gone = self._found.gone
        remembered = [c for c in cases if c.patient_id not in gone] if gone.digests else cases
        self._found.forgotten += len(cases) - len(remembered)
        if cases and not remembered:
            # Not even its name is kept, which may well be the patient's.
            return None
        before = self._memory.rows_of(source)
        return _Read(source, stamp, staged, before, self._memory.compare(remembered, before, stamp))

    def _cases(self, table: Path, stamp: Stamp) -> Sequence[Case] | None:
        if self._settled(stamp):
            schema, extractor = self._version.schema, self._version.scorer.extractor
            try:
                cases = read_cases(table, schema, extractor, outcome=False)
            except InputError as error:
                self._found.broken.append((self._source(table), str(error)))
                return None
            if storage.stat(table) == stamp:
                return cases
        self._found.waiting += 1
        return None

    def _identified(
        self, table: _Read, cases: Collection[str], patients: Collection[str]
    ) -> InboxTable:
        """Locate and digest the files of the rows that may be news."""
        extraction, rows, unchanged, waiting = self._version.extraction, [], {}, 0
        for case, mark, repeat in table.rows:
            if repeat and case.case_id not in cases and case.patient_id not in patients:
                unchanged[repeat[0]] = repeat[1]
                continue
            found = extraction.locate(case) if table.staged else self._locate(case)
            places = case.files.values() if table.staged else self._allowed(case)
            stamps = found.located.stamps if found.located else self._memory.stamps(places)
            if table.staged or all(self._settled(each) for each in stamps.values()):
                tags = {place: stamp.tag if stamp else None for place, stamp in stamps.items()}
                rows.append(InboxRow(found, mark, tags))
            else:
                waiting += 1
        self._found.waiting += waiting
        digested = extraction.digest([row.case for row in rows])
        rows = [replace(row, case=case) for row, case in zip(rows, digested, strict=True)]
        finished = "" if waiting else self._memory.finished(table.stamp)
        return InboxTable(table.source, table.stamp, rows, unchanged, table.before, finished)

    def _locate(self, case: Case) -> Case:
        # The table's own cells first, so that not even a header is read outside the roots.
        stray = next((place for place in case.files.values() if not self._within(place)), None)
        if stray is None:
            if any(place.startswith(self._empty_roots) for place in case.files.values()):
                return case.rejected(_UNMOUNTED, ReasonCode.UNMOUNTED)
            found = self._version.extraction.locate(case)
            places = found.located.stamps if found.located else ()
            stray = next((place for place in places if not self._within(place)), None)
            if stray is None:
                return found
        problem = printable(
            f"{stray} is outside the inbox. Move it there, or add its folder to data_roots."
        )
        return case.rejected(problem, ReasonCode.OUTSIDE_ROOTS)

    def _allowed(self, case: Case) -> Iterable[str]:
        return filter(self._within, case.files.values())

    def _within(self, location: str) -> bool:
        return within_roots(self._schedule, location)

    @cached_property
    def _empty_roots(self) -> tuple[str, ...]:
        local = (root for root in self._schedule.data_roots if not root.startswith("s3://"))
        return tuple(f"{root}/" for root in local if not any(Path(root).iterdir()))

    def _source(self, path: Path) -> str:
        return printable(path.relative_to(self._schedule.inbox).as_posix())

    def _tables(self) -> list[tuple[Path, Stamp]]:
        """What may hide a table is reported as broken."""

        def report(path: Path, fault: str) -> None:
            self._found.broken.append((self._source(path), f"{self._source(path)} {fault}"))

        def locked(error: OSError) -> None:
            report(Path(error.filename), f"cannot be opened: {error.strerror}.")

        tables = []
        for folder, folders, names in os.walk(self._schedule.inbox, onerror=locked):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            for link in (Path(folder, name) for name in folders):
                if not self._within(str(link)):
                    report(link, "is a link out of the inbox, and is not followed. Copy it in.")
            for table in (Path(folder, name) for name in names if _is_table(name)):
                try:
                    if stamp := storage.stat(table):
                        tables.append((table, stamp))
                except PermissionError as error:
                    locked(error)
        return sorted(tables, key=lambda pair: (pair[1].saved, pair[0]))

    def _settled(self, stamp: FileStamp | None) -> bool:
        seconds = self._schedule.settle_seconds
        return stamp is None or not seconds or time.time() - stamp.changed >= seconds


def _is_table(name: str) -> bool:
    # Excel keeps a lock file named ~$cases.xlsx beside an open workbook.
    return name.lower().endswith(_SUFFIXES) and not name.startswith((".", "~$"))
