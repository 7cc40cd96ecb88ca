"""The rows of the inbox's tables as they were last seen, also those that were not scored.

A row is kept once, however many tables repeat it. A table keeps only its rows' numbers.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Json, StudyRow
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.registry.snapshots import CaseKey, InputSnapshot
from thyroflow.registry.study_events import Patients
from thyroflow.tasks.core.dataset import Floats, Ints

Tags = dict[str, str | None]
"""The tag of each file's stamp, by location. None for a missing file."""


@dataclass(frozen=True)
class RowSet:
    """Numbers of rows, with the time at which each last changed in one table."""

    packed: bytes
    """Runs of consecutive numbers that share a time, so a whole export takes a few bytes."""

    @classmethod
    def of(cls, saved: Mapping[int, float]) -> Self:
        numbers = np.fromiter(saved, np.int64, len(saved))
        order = np.argsort(numbers)
        numbers, times = numbers[order], np.fromiter(saved.values(), float, len(saved))[order]
        breaks = (np.diff(numbers, prepend=-2) != 1) | (np.diff(times, prepend=np.nan) != 0)
        starts = np.flatnonzero(breaks)
        firsts, lengths = np.diff(numbers[starts], prepend=0), np.diff(starts, append=len(saved))
        return cls(zlib.compress(np.array([firsts, lengths, times[starts]], "<f8").tobytes()))

    def arrays(self) -> tuple[Ints, Floats]:
        steps, counts, times = np.frombuffer(zlib.decompress(self.packed), "<f8").reshape(3, -1)
        lengths = counts.astype(np.int64)
        offsets = steps.cumsum().astype(np.int64) - (lengths.cumsum() - lengths)
        return np.arange(lengths.sum()) + offsets.repeat(lengths), times.repeat(lengths)

    @property
    def first(self) -> int:
        """The lowest number, or 0."""
        return int(np.frombuffer(zlib.decompress(self.packed), "<f8")[:1].sum())

    def saved(self) -> dict[int, float]:
        numbers, times = self.arrays()
        return dict(zip(numbers.tolist(), times.tolist(), strict=True))


class InboxTableRecord(StudyRow):
    __tablename__ = "inbox_tables"
    __table_args__ = (sa.PrimaryKeyConstraint("study", "source"),)
    source: Mapped[str]
    stamp: Mapped[str]
    """While it holds, reading the table gives the same rows. Empty if any of its cases waits."""
    version: Mapped[int | None]
    """The champion that has tried its cases without a risk."""
    rows: Mapped[bytes] = mapped_column(sa.LargeBinary)
    former: Mapped[bytes] = mapped_column(sa.LargeBinary)
    """The rows of the cases that it no longer lists, and may list again."""


class InboxRowRecord(StudyRow):
    __tablename__ = "inbox_rows"
    __table_args__ = (
        sa.PrimaryKeyConstraint("study", "number"),
        sa.Index("ix_inbox_rows_case", "study", "case_id"),
    )
    number: Mapped[int]
    case_id: Mapped[str]
    patient_id: Mapped[str]
    version: Mapped[int]
    cells: Mapped[tuple[dict[str, str], dict[str, str]]] = mapped_column(Json)
    """Those that the version read, and the digests of the files that they name."""
    files: Mapped[Tags | None] = mapped_column(Json)
    """As they were when they had those digests."""
    mark: Mapped[int | None] = mapped_column(sa.BigInteger)
    """Of the row as it was read, when it was found to repeat the score `score`."""
    score: Mapped[int | None]
    tried: Mapped[int | None]
    """If that score has no risk, the champion that could give it none."""


class KnownTable(NamedTuple):
    stamp: str
    version: int | None
    rows: RowSet
    former: RowSet


@dataclass(frozen=True)
class SeenRow:
    """A row that a run has compared with the ledger."""

    snapshot: InputSnapshot
    files: Tags
    mark: int | None
    """Given if the row needs nothing more for as long as it and its case's score stay the same."""
    has_risk: bool = False


@dataclass(frozen=True)
class SeenTable:
    source: str
    stamp: str
    rows: Mapping[CaseKey, SeenRow]
    unchanged: Mapping[int, float]
    """Its other rows, by number, with their times."""
    former: Mapping[int, float]


_ROW = InboxRowRecord
_NEWEST_SCORE = (
    sa.select(sa.func.max(ScoreRecord.id))
    .where(ScoreRecord.study == _ROW.study, ScoreRecord.case_id == _ROW.case_id)
    .where(ScoreRecord.channel == Channel.INBOX)
    .scalar_subquery()
)


def known_tables(tx: StudyTransaction) -> dict[str, KnownTable]:
    table = InboxTableRecord
    columns = table.source, table.stamp, table.version, table.rows, table.former
    found = tx.session.connection().execute(tx.select(table).with_only_columns(*columns))
    return {
        source: KnownTable(stamp, version, RowSet(rows), RowSet(former))
        for source, stamp, version, rows, former in found
    }


def marked_rows(
    tx: StudyTransaction, case_ids: Collection[str], champion: int
) -> Iterator[tuple[str, int, int | None, Tags | None]]:
    """Each row of these cases: its case, number, mark and files. No mark that is out of date."""
    current = (_ROW.score == _NEWEST_SCORE) & (sa.func.coalesce(_ROW.tried, champion) == champion)
    columns = _ROW.case_id, _ROW.number, sa.case((current, _ROW.mark)), _ROW.files
    return tx.tuples_among(tx.select(_ROW).with_only_columns(*columns), _ROW.case_id, case_ids)


def rows_from(tx: StudyTransaction, first: int) -> Iterable[tuple[int, str, str, Tags | None]]:
    """Each row's number, case, patient and files."""
    query = tx.select(_ROW, _ROW.number >= first)
    columns = _ROW.number, _ROW.case_id, _ROW.patient_id, _ROW.files
    return tx.session.connection().execute(query.with_only_columns(*columns)).all()


def stored_rows(
    tx: StudyTransaction, case_ids: Collection[str]
) -> dict[CaseKey, dict[int, InputSnapshot]]:
    """By number. A row has no table and no time of its own."""
    columns = _ROW.number, _ROW.case_id, _ROW.patient_id, _ROW.version, _ROW.cells
    query = tx.select(_ROW).with_only_columns(*columns)
    found = defaultdict[CaseKey, dict[int, InputSnapshot]](dict)
    for number, case, patient, version, kept in tx.tuples_among(query, _ROW.case_id, case_ids):
        cells, digests = kept
        inputs = {name: digests.get(name) or cell or "" for name, cell in cells.items()}
        present = {name: cell for name, cell in cells.items() if cell is not None}
        record = CaseRecord("", present, digests, ())
        found[case, patient][number] = InputSnapshot("", 0, version, inputs, record)
    return found


def save_tables(tx: StudyTransaction, tables: Sequence[SeenTable], champion: int) -> None:
    """Call after the run's scores are added."""
    stored = stored_rows(tx, {case for table in tables for case, _ in table.rows})
    kept = {key: {n: _kept(row) for n, row in own.items()} for key, own in stored.items()}
    top = tx.session.scalar(tx.select(_ROW).with_only_columns(sa.func.max(_ROW.number))) or 0
    seen: dict[int, dict[str, Any]] = {}
    count = top
    for table in tables:
        saved = dict(table.unchanged)
        for key, row in table.rows.items():
            own, cells = kept.setdefault(key, {}), _kept(row.snapshot)
            number = next((number for number, each in own.items() if each == cells), None)
            if number is None:
                number = count = count + 1
                own[number] = cells
            saved[number] = row.snapshot.saved
            seen[number] = {
                "number": number,
                "case_id": key[0],
                "patient_id": key[1],
                "version": champion,
                "cells": cells,
                "files": row.files or None,
                "mark": row.mark,
                "tried": None if row.has_risk else champion,
            }
        tx.delete(InboxTableRecord, InboxTableRecord.source == table.source)
        rows, former = RowSet.of(saved).packed, RowSet.of(table.former).packed
        record = {"source": table.source, "stamp": table.stamp, "version": champion}
        tx.add_all(InboxTableRecord, [record | {"rows": rows, "former": former}])
    _delete_rows(tx, [number for number in seen if number <= top])
    tx.add_all(_ROW, list(seen.values()))
    for batch in tx.batches(seen):
        tx.update(_ROW, _ROW.number.in_(batch), score=_NEWEST_SCORE)


def mark_tried(tx: StudyTransaction, sources: Collection[str], champion: int) -> None:
    for batch in tx.batches(sources):
        tx.update(InboxTableRecord, InboxTableRecord.source.in_(batch), version=champion)


def erase_rows(tx: StudyTransaction, patient: Patients) -> tuple[list[CaseRecord], set[str]]:
    """Returns what the patient's rows held, and the tables that have listed them."""
    keys = {(case, each) for _, case, each, _ in rows_from(tx, 0) if each in patient}
    stored, records, numbers = stored_rows(tx, {case for case, _ in keys}), [], set[int]()
    for case, each in keys:
        numbers.update(stored[case, each])
        for row in stored[case, each].values():
            cells, digests = row.record.cells | {"patient_id": each}, row.record.digests
            records.append(CaseRecord("", cells, digests, tuple(digests.values())))
    sources = set()
    for source, table in known_tables(tx).items():
        for column, rows in (("rows", table.rows), ("former", table.former)):
            if np.isin(rows.arrays()[0], list(numbers)).any():
                rest = RowSet.of({n: at for n, at in rows.saved().items() if n not in numbers})
                own = InboxTableRecord.source == source
                tx.update(InboxTableRecord, own, **{column: rest.packed})
                sources.add(source)
    _delete_rows(tx, numbers)
    # SQLite gives the IDs of deleted scores out again, so these cases' scores no longer tell.
    tx.update(_ROW, _ROW.case_id.in_({case for case, _ in keys}), mark=None)
    return records, sources


def _kept(row: InputSnapshot) -> tuple[dict[str, str | None], dict[str, str]]:
    return {name: row.record.cells.get(name) for name in row.inputs}, row.record.digests


def _delete_rows(tx: StudyTransaction, numbers: Collection[int]) -> None:
    for batch in tx.batches(numbers):
        tx.delete(_ROW, _ROW.number.in_(batch))
