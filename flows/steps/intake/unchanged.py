"""Which tables and rows of the inbox a run may skip, so that a night costs what is new in it.

A table is read if it has changed, or if it has the row saved last of a case whose files have
changed or that a new champion must take. A row that is read is skipped if an earlier run marked it
as repeating its case's score, and neither the row, its files nor that score has changed since.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra import storage
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.storage import Stamp
from thyroflow.registry.files import companions_of
from thyroflow.registry.inbox_rows import KnownTable, Tags, known_tables, marked_rows, rows_from
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunKind, last_good_run
from thyroflow.registry.score_history import cases_without_risk, scores_to_replace
from thyroflow.registry.scores import ScoreRecord, newest_score_id
from thyroflow.registry.snapshots import CaseKey
from thyroflow.registry.versions import all_versions
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.scoring.feature_table import columns_read
from thyroflow.tasks.tables.paths import Locator

Repeat = tuple[int, float]
"""An unchanged row's number in the ledger, and when it last changed in its table."""

_LEARNT = {"spellings", "ordinal", "positive", "negative"}
"""The parts of a schema that a retraining may change, and that change no case's inputs."""


def first_saved(table: Stamp) -> float:
    """The time of a row that is new to its table."""
    return min(table.saved, table.changed)


def withdrawn_scores(
    tx: StudyTransaction, champion: int
) -> tuple[list[ScoreRecord], list[list[int | None]]]:
    """The scores to replace, and a marker that spares later runs the search for them."""
    withdrawn = sorted(PromotionHistory.of(tx).withdrawn - {champion})
    newest = [[number, newest_score_id(tx, number)] for number in withdrawn]
    previous = last_good_run(tx, RunKind.INBOX)
    done = previous is not None and previous.replaced == newest
    return [] if done else scores_to_replace(tx, withdrawn), newest


class Memory:
    """What earlier runs saw of the inbox. With `everything`, it lets nothing be skipped."""

    def __init__(self, context: StudyContext, version: LoadedVersion, everything: bool) -> None:
        self._context, self._champion, self._everything = context, version.number, everything
        self._extractor = extractor = version.scorer.extractor
        schema = version.scorer.manifest.table_schema
        read = columns_read(schema, extractor)
        self._reading = fingerprint(
            schema.model_dump(mode="json", exclude=_LEARNT),
            extractor.cache_name,
            read,
            context.study.schedule.data_roots,
        )
        self._stamps: dict[str, Stamp | None] = {}
        self._locator = Locator(None)
        self._rows = defaultdict[str, list[tuple[int, int | None, Tags | None]]](list)
        with context.read() as tx:
            self._tables = known_tables(tx)
            former = {promotion.version for promotion in PromotionHistory.of(tx).promotions}
            needed = (n for v in all_versions(tx) if v.number in former for n in v.schema.needed)
            self.columns = sorted({*read, *needed})
            """Those that a mark covers. A case's risk may be a former champion's."""
            self.due = {row.case_id for row in withdrawn_scores(tx, version.number)[0]}
            """The IDs of the cases that are scored again although nothing has changed."""
        self._kind = fingerprint(self._reading, self.columns)

    def finished(self, table: Stamp) -> str:
        """Changes with the table, the roots, or the way in which the champion reads tables."""
        return f"{table.tag} {self._reading}"

    def choose(self, tables: Mapping[str, Stamp]) -> tuple[set[str], list[str]]:
        """The tables to read, and those that are skipped although the champion is new to them."""
        same = {
            source: known
            for source, stamp in tables.items()
            if (known := self._tables.get(source))
            and known.stamp == self.finished(stamp)
            and not self._everything
        }
        untried = {source for source, known in same.items() if known.version != self._champion}
        wanted = tables.keys() - same.keys()
        if same and (untried or any(column.is_file for column in self._extractor.columns())):
            with self._context.read() as tx:
                due = self.due | cases_without_risk(tx) if untried else set()
                for source, case_id, files in _saved_last(tx, same):
                    if (case_id in due and source in untried) or self._have_changed(files):
                        wanted.add(source)
        return wanted, list(untried - wanted)

    def rows_of(self, source: str) -> dict[int, float]:
        known = self._tables.get(source)
        return known.former.saved() | known.rows.saved() if known else {}

    def compare(
        self, cases: Sequence[Case], before: Mapping[int, float], table: Stamp
    ) -> list[tuple[Case, int, Repeat | None]]:
        """Each row of a table with its mark and, if it may be skipped, its place in the ledger."""
        if not self._everything:
            with self._context.read() as tx:
                new = {case.case_id for case in cases} - self._rows.keys()
                for case_id, number, mark, files in marked_rows(tx, new, self._champion):
                    self._rows[case_id].append((number, mark, files))
        saved = first_saved(table)
        return [
            (case, mark := self._mark(case), self._repeat(case, mark, before, saved))
            for case in cases
        ]

    def stamps(self, locations: Iterable[str]) -> dict[str, Stamp | None]:
        return {location: self._stamp(location) for location in locations}

    def _mark(self, case: Case) -> int:
        """Covers all that a score depends on, and neither the row's place nor its other cells."""
        row = self._kind, case.problem, *map(case.cells.get, self.columns)
        digest = hashlib.blake2b(ascii(row).encode(), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)

    def _repeat(
        self, case: Case, mark: int, before: Mapping[int, float], saved: float
    ) -> Repeat | None:
        rows = self._rows.get(case.case_id, ())
        for number, marked, files in rows:
            if marked == mark and not (files and self._files_differ(case, files)):
                if number in before:
                    return number, before[number]
                # If the table had another row for this case, going back is a change.
                if len(rows) == 1 or not any(other in before for other, _, _ in rows):
                    return number, saved
        return None

    def _files_differ(self, case: Case, files: Tags) -> bool:
        """Also if one has joined them, as another level does a DICOM slide."""
        if self._have_changed(files):
            return True
        if type(self._extractor).companions is Extractor.companions:
            return False
        with suppress(CaseError, Fault), case_errors(ServiceError):
            present = filter(files.get, case.files.values())
            return not companions_of(self._extractor, present) <= files.keys()
        return True

    def _have_changed(self, files: Tags | None) -> bool:
        for place, tag in files.items() if files else ():
            stamp = self._stamp(place)
            if tag != (stamp and stamp.tag):
                return True
        return False

    def _stamp(self, location: str) -> Stamp | None:
        if location not in self._stamps:
            self._stamps[location] = None
            # A file that was missing may have arrived in another letter case.
            with suppress(PermissionError, CaseError):
                found = storage.stat(location) or storage.stat(self._locator.locate(location))
                self._stamps[location] = found
        return self._stamps[location]


def _saved_last(
    tx: StudyTransaction, tables: Mapping[str, KnownTable]
) -> list[tuple[str, str, Tags | None]]:
    """For each case that the tables list, the row that counts: its table, case ID and files."""
    first = min(table.rows.first for table in tables.values())
    rows = {row[0]: row for row in rows_from(tx, first)}
    cases: dict[CaseKey, int] = {}
    # Case 0 stands for the rows that `forget` has erased since the tables were looked up.
    case_of = np.zeros(max(rows, default=0) + 2, np.int64)
    case_of[list(rows)] = [cases.setdefault(row[1:3], len(cases) + 1) for row in rows.values()]
    latest = np.r_[np.inf, np.full(len(cases), -np.inf)]
    winner = np.zeros((len(latest), 2), np.int64)
    for position, table in reversed(list(enumerate(tables.values()))):
        numbers, saved = table.rows.arrays()
        own = case_of.take(numbers, mode="clip")
        later = np.flatnonzero(saved > latest[own])
        own = own[later]
        latest[own], winner[own, 0], winner[own, 1] = saved[later], position, numbers[later]
    sources, found = list(tables), winner[np.isfinite(latest)].tolist()
    return [(sources[position], rows[n][1], rows[n][3]) for position, n in found]
