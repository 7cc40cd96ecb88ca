"""The inbox's tables that give covariates for examinations, and name no image themselves."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra import storage
from thyroflow.registry.examinations import JoinedCell
from thyroflow.registry.identity import id_key
from thyroflow.tasks.core.errors import CaseError, InputError, printable
from thyroflow.tasks.core.text import folded, header_key
from thyroflow.tasks.dicom.examination import (
    ACCESSION_NUMBER,
    IMAGE_UID,
    INSTANCE_NUMBER,
    STUDY_UID,
    Examination,
)
from thyroflow.tasks.dicom.selection import Candidate
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import ALL_IDS, Columns
from thyroflow.tasks.tables.paths import Locator
from thyroflow.tasks.tables.table import TABLE_SUFFIXES

_KEYS = "patient_id", ACCESSION_NUMBER, STUDY_UID, IMAGE_UID, INSTANCE_NUMBER
_OF_ANY_PICTURE = ("pixel_mm",)
"""The extractor's other cells, such as a box, hold only for a picture that the row names."""


@dataclass(frozen=True)
class _Row:
    place: str
    source: str
    saved: float
    keys: Mapping[str, str]
    """Those of `_KEYS` that are filled."""
    cells: Mapping[str, str]

    def is_for(self, examination: Examination, candidate: Candidate) -> bool:
        keys, item = self.keys, candidate.own.item if candidate.own else None
        # A spreadsheet drops leading zeros, but only the patient's ID can vouch for that.
        spelt = id_key if "patient_id" in keys else folded
        own = {
            "patient_id": (id_key, examination.patient_id),
            ACCESSION_NUMBER: (spelt, examination.accession_number),
            STUDY_UID: (folded, examination.study_uid),
            IMAGE_UID: (folded, item.uid if item else ""),
            INSTANCE_NUMBER: (id_key, item.number if item else ""),
        }
        return all(own[name][0](cell) == own[name][0](own[name][1]) for name, cell in keys.items())


@dataclass
class Covariates:
    tables: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)
    """The files and folders that the inbox's other tables name."""
    broken: list[tuple[str, str]] = field(default_factory=list)
    waiting: int = 0
    _rows: dict[str, list[_Row]] = field(default_factory=lambda: defaultdict(list))

    def join(
        self, examination: Examination, candidate: Candidate, before: Mapping[str, JoinedCell]
    ) -> tuple[dict[str, JoinedCell], dict[str, str]]:
        """Each column's cell from the table saved last, and the contradictions by column."""
        joined, said = dict(before), dict[tuple[str, str], tuple[str, str]]()
        rows = [
            *self._rows[id_key(examination.accession_number)],
            *self._rows[examination.study_uid],
        ]
        doubts: dict[str, tuple[float, str]] = {}
        for row in (row for row in rows if row.is_for(examination, candidate)):
            certain = not row.keys.keys().isdisjoint({"patient_id", STUDY_UID, IMAGE_UID})
            for name, text in row.cells.items():
                first, place = said.setdefault((row.source, name), (text, row.place))
                if first != text and row.saved >= doubts.get(name, (0, ""))[0]:
                    doubts[name] = row.saved, f"{place} and {row.place} give it different {name}."
                if name not in joined or row.saved >= joined[name].saved:
                    joined[name] = JoinedCell(text, row.saved, certain)
        standing = {n: why for n, (saved, why) in doubts.items() if saved >= joined[n].saved}
        return {n: cell for n, cell in joined.items() if n not in standing}, standing

    def add(self, rows: Iterable[_Row]) -> None:
        for row in rows:
            if key := row.keys.get(STUDY_UID) or id_key(row.keys.get(ACCESSION_NUMBER, "")):
                self._rows[key].append(row)


def read_covariates(
    context: StudyContext, version: LoadedVersion, files: Iterable[Path]
) -> Covariates:
    """Any other table, or one that cannot be read at all, is left to the inbox's own scan."""
    found, schedule, extractor = Covariates(), context.study.schedule, version.scorer.extractor
    images = [column.name for column in extractor.columns() if column.kind == "image"]
    for path in (path for path in files if path.name.lower().endswith(TABLE_SUFFIXES)):
        try:
            stamp = storage.stat(path)
            columns = Columns.read(path, version.schema, [*extractor.column_names(), *_KEYS])
        except (InputError, PermissionError):
            continue
        if any(name in columns for name in images):
            found.listed.update(_files(columns, version, path.parent))
        elif stamp and (ACCESSION_NUMBER in columns or STUDY_UID in columns):
            found.tables.add(path)
            source = printable(path.relative_to(schedule.inbox).as_posix())
            settled = time.time() - stamp.changed >= schedule.settle_seconds
            if schedule.settle_seconds and not (settled and storage.stat(path) == stamp):
                found.waiting += 1
                continue
            try:
                found.add(_rows(columns, version, source, min(stamp.saved, stamp.changed)))
            except InputError as error:
                found.broken.append((source, str(error)))
            faults = (f"{columns.table.place(n)}: {why}" for n, why in columns.table.faults.items())
            found.broken += [(source, fault) for fault in faults][:1]
    return found


def _files(columns: Columns, version: LoadedVersion, folder: Path) -> Iterator[Path]:
    locator = Locator(folder)
    for column in (each for each in version.scorer.extractor.columns() if each.is_file):
        for position in columns.positions(column.name):
            for cell in filter(None, columns.table.columns[position]):
                with suppress(CaseError):
                    yield Path(locator.locate(cell))


def _rows(columns: Columns, version: LoadedVersion, source: str, saved: float) -> list[_Row]:
    """Numbers are spelt out here, while their column can still settle a decimal mark or a unit."""
    schema, headers = version.schema, columns.table.headers
    known = [n for n in (*schema.columns, *schema.needed) if n in columns]
    apart = {at for name in (*ALL_IDS, *_KEYS, schema.outcome) for at in columns.positions(name)}
    positions = {name: columns.position(name) for name in known}
    positions |= {h: at for at, h in enumerate(headers) if at not in positions.values()}
    for name in (name for name in schema.numeric if name in columns):
        columns.numbers(name)
    keys = {name: columns.ids(name) for name in _KEYS if name in columns}
    own = {header_key(c.name): c for c in version.scorer.extractor.columns()}
    cells = {
        own[header_key(name)].name if header_key(name) in own else name: columns.canonical(at)
        for name, at in positions.items()
        if at not in apart and not (header_key(name) in own and own[header_key(name)].is_file)
    }
    rows = []
    for row in (row for row in range(len(columns)) if row not in columns.table.faults):
        filled = {name: each[row] for name, each in keys.items() if not is_blank(each[row])}
        pinned = IMAGE_UID in filled or INSTANCE_NUMBER in filled
        rows.append(
            _Row(
                columns.table.place(row),
                source,
                saved,
                filled,
                {
                    name: str(each[row])
                    for name, each in cells.items()
                    if pinned or name not in own or name in _OF_ANY_PICTURE
                },
            )
        )
    return rows
