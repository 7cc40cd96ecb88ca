"""Finding the cases in a study's inbox whose files have settled. Nothing there is changed."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra import storage
from thyroflow.infra.storage import Stamp
from thyroflow.registry.runs import inbox_revision
from thyroflow.registry.snapshots import CaseKey, InputSnapshot, known_tables, table_snapshots
from thyroflow.tasks.core.case import Case, FileStamp
from thyroflow.tasks.core.errors import CaseError, InputError, ReasonCode, printable
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.paths import Locator
from thyroflow.tasks.tables.table import TABLE_SUFFIXES

# Workbooks that cannot be read are taken up too, so that they are reported and not overlooked.
_SUFFIXES = (*TABLE_SUFFIXES, ".xls", ".ods")
_UNMOUNTED = "Its folder in data_roots is empty, as a share is when it is not mounted."


@dataclass(frozen=True)
class InboxTable:
    source: str
    stamp: Stamp
    cases: Sequence[Case]
    snapshots: dict[CaseKey, InputSnapshot]
    """Its rows as they were last seen."""
    locations: list[str]
    """Of its cases' files."""
    finished: str
    """While this stamp holds, the table is not read again. Empty if any of its cases waits."""


@dataclass
class InboxScan:
    revision: int
    """Of the ledger's inbox scores, when the scan began."""
    tables: list[InboxTable] = field(default_factory=list)
    """Those that are new or changed, in the order in which they were saved."""
    broken: list[tuple[str, str]] = field(default_factory=list)
    """Each table or folder with its fault."""
    waiting: int = 0
    forgotten: int = 0


@stage("read the inbox")
def scan_inbox(context: StudyContext, version: LoadedVersion, *, everything: bool) -> InboxScan:
    """Read the tables that are new or changed, or with `everything` all of them."""
    scan = _Inbox(context, version).scan(everything)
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
    def __init__(self, context: StudyContext, version: LoadedVersion) -> None:
        self._context, self._version, self._schedule = context, version, context.study.schedule

    def scan(self, everything: bool) -> InboxScan:
        with self._context.read() as tx:
            found, finished = InboxScan(inbox_revision(tx)), {} if everything else known_tables(tx)
        for table, stamp in self._tables(found):
            source = self._source(table)
            before = finished.get(source)
            if before and before.stamp == self._stamp(stamp, _stamps_now(before.locations)):
                continue
            if self._settled(stamp):
                self._read(table, source, stamp, found)
            else:
                found.waiting += 1
        return found

    def _read(self, table: Path, source: str, stamp: Stamp, found: InboxScan) -> None:
        try:
            cases = read_cases(
                table, self._version.schema, self._version.scorer.extractor, outcome=False
            )
        except InputError as error:
            found.broken.append((source, str(error)))
            return
        if storage.stat(table) != stamp:
            found.waiting += 1
            return
        remembered = self._context.remembered(cases)
        found.forgotten += len(cases) - len(remembered)
        if cases and not remembered:
            # Not even its name is kept, which may well be the patient's.
            return
        located = [self._locate(case) for case in remembered]
        stamps: dict[str, FileStamp | None] = {}
        ready = []
        for case in located:
            own = case.located.stamps if case.located else _stamps_now(self._allowed(case))
            stamps |= own
            if all(self._settled(each) for each in own.values()):
                ready.append(case)
        found.waiting += len(located) - len(ready)
        finished = self._stamp(stamp, stamps) if len(ready) == len(located) else ""
        with self._context.read() as tx:
            snapshots = table_snapshots(tx, source)
        digested = self._version.extraction.digest(ready)
        found.tables.append(InboxTable(source, stamp, digested, snapshots, list(stamps), finished))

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

    def _allowed(self, case: Case) -> list[str]:
        return [place for place in case.files.values() if self._within(place)]

    def _within(self, location: str) -> bool:
        return within_roots(self._schedule, location)

    @cached_property
    def _empty_roots(self) -> tuple[str, ...]:
        local = (root for root in self._schedule.data_roots if not root.startswith("s3://"))
        return tuple(f"{root}/" for root in local if not any(Path(root).iterdir()))

    def _source(self, path: Path) -> str:
        return printable(path.relative_to(self._schedule.inbox).as_posix())

    def _tables(self, found: InboxScan) -> list[tuple[Path, Stamp]]:
        """What may hide a table is reported in `found`."""

        def report(path: Path, fault: str) -> None:
            found.broken.append((self._source(path), f"{self._source(path)} {fault}"))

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

    def _stamp(self, table: Stamp, files: Mapping[str, FileStamp | None]) -> str:
        """Changes with the table, its files, the champion or the roots."""
        tags = {place: stamp and stamp.tag for place, stamp in files.items()}
        return fingerprint(table.tag, tags, self._version.number, self._schedule.data_roots)


def _stamps_now(locations: Sequence[str]) -> dict[str, Stamp | None]:
    stamps: dict[str, Stamp | None] = dict.fromkeys(locations)
    locator = Locator(None)
    for location in locations:
        # A file that was missing may have arrived in another letter case.
        with suppress(PermissionError, CaseError):
            stamps[location] = storage.stat(location) or storage.stat(locator.locate(location))
    return stamps


def _is_table(name: str) -> bool:
    # Excel keeps a lock file named ~$cases.xlsx beside an open workbook.
    return name.lower().endswith(_SUFFIXES) and not name.startswith((".", "~$"))
