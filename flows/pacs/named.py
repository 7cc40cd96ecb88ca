"""Tables that name an accession number or a UID in place of a file.

Each such row stays one case. Its files are fetched once and kept with a note of what they are,
so that reading the table again needs no PACS.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from thyroflow.flows.pacs.archive import Archive
from thyroflow.flows.pacs.copying import Arrival, copy_item
from thyroflow.infra.home import Home
from thyroflow.infra.pacs import connect
from thyroflow.infra.pacs.protocol import PacsError, RefusedError
from thyroflow.infra.storage.atomic import atomic_write
from thyroflow.registry.identity import id_key
from thyroflow.registry.staging import Staging, place_in
from thyroflow.registry.study_events import Patients
from thyroflow.tasks.core.case_errors import Fault
from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.text import folded, listed, quoted
from thyroflow.tasks.dicom.examination import (
    ACCESSION_NUMBER,
    IMAGE_UID,
    INSTANCE_NUMBER,
    STUDY_UID,
    Examination,
    Item,
    LeftOut,
    is_uid,
)
from thyroflow.tasks.dicom.needs import ULTRASOUND, ImageNeeds
from thyroflow.tasks.dicom.selection import Candidate, Part, demographics, is_phase
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import Columns
from thyroflow.tasks.tables.paths import Locator

_FOLDER, _NOTE = "named", "row.json"
_ACCESSION = re.compile(r"[\w-]{1,16}")
_KEYS = "patient_id", ACCESSION_NUMBER, STUDY_UID, IMAGE_UID, INSTANCE_NUMBER

_HAS_BOX = "xmin"


@dataclass(frozen=True)
class _Note:
    examination: Examination
    parts: dict[str, Part]
    """By column."""


_NOTES = TypeAdapter(_Note)


@dataclass(frozen=True)
class NamedExaminations:
    """Its `fill` is the `prepare` of a table's reader."""

    home: Home
    study: Study
    folder: Path
    """Where the table's relative paths start."""
    gone: Patients
    is_cohort: bool = False
    fetch: bool = True
    """Without it, a row whose files are not at hand is rejected."""

    def fill(self, columns: Columns) -> None:
        needs = ImageNeeds.of(self.study.extractor)
        if not (needs and (self.home.settings.pacs_url or self.study.pacs)):
            return
        references = _references(columns, needs, self.folder)
        if not references:
            return
        filled: dict[str, dict[int, str]] = {}
        problems, image = {}, f"{next(iter(needs.prefixes.values()))}image"
        with ExitStack() as stack:
            finder = _Finder(self, needs, stack)
            for row, reference in references.items():
                try:
                    cells = finder.cells(reference, columns)
                except (CaseError, RefusedError) as error:
                    problems[row] = str(error)
                    cells = dict.fromkeys(_fetched_columns(needs, reference), "not fetched")
                for name, cell in cells.items():
                    filled.setdefault(name, {})[row] = cell
        if len(problems) == len(columns):
            raise InputError(
                f"No examination of {columns.table.name} could be fetched. In "
                f"{columns.table.place(0)}, {problems[0]}"
            )
        for name, cells_by_row in filled.items():
            _set_cells(columns, name, cells_by_row)
        for row, problem in problems.items():
            columns.reject(row, ACCESSION_NUMBER if ACCESSION_NUMBER in columns else image, problem)


def _references(columns: Columns, needs: ImageNeeds, folder: Path) -> dict[int, dict[str, str]]:
    """By row, the cells that say which examination and which of its images are meant."""
    locator = Locator(folder)
    images = [f"{prefix}image" for prefix in needs.prefixes.values()]
    others = [
        f"{prefix}{kind}" for prefix in needs.prefixes.values() for kind in ("mask", "series")
    ]
    names = [name for name in (*_KEYS, _HAS_BOX, *images, *others) if name in columns]
    read = {name: columns.table.columns[columns.position(name)] for name in names}

    def is_reference(cell: str) -> bool:
        fits = is_uid(cell) or _ACCESSION.fullmatch(cell)
        return bool(fits) and not os.path.lexists(locator.locate(cell))

    found = {}
    for row in (row for row in range(len(columns)) if row not in columns.table.faults):
        cells = {name: str(each[row]) for name, each in read.items() if not is_blank(each[row])}
        if own := [cells[name] for name in images if name in cells]:
            if all(map(is_reference, own)):
                found[row] = cells
        elif cells.keys() & {ACCESSION_NUMBER, STUDY_UID, IMAGE_UID}:
            found[row] = cells
    return found


def _fetched_columns(needs: ImageNeeds, reference: dict[str, str]) -> Iterator[str]:
    """A mask may still be a file of the user's."""
    for prefix in needs.prefixes.values():
        yield f"{prefix}image"
        mask = reference.get(f"{prefix}mask")
        if needs.modality != ULTRASOUND and (mask is None or is_uid(mask)):
            yield f"{prefix}mask"


def _set_cells(columns: Columns, name: str, cells: dict[int, str]) -> None:
    table = columns.table
    headers, lists = list(table.headers), list(table.columns)
    if name not in columns:
        headers.append(name)
        lists.append([""] * len(columns))
    at = columns.position(name) if name in columns else -1
    lists[at] = [cells.get(row, cell) for row, cell in enumerate(lists[at])]
    columns.table = replace(table, headers=headers, columns=lists)


@dataclass
class _Finder:
    named: NamedExaminations
    needs: ImageNeeds
    stack: ExitStack

    @cached_property
    def staging(self) -> Staging:
        return Staging.of(self.named.home, self.named.study)

    @cached_property
    def archive(self) -> Archive:
        home = self.named.home
        self.stack.enter_context(FileLock(home.folder("locks") / f"{self.named.study.name}.named"))
        return Archive(self.stack.enter_context(connect(home)))

    def cells(self, reference: dict[str, str], columns: Columns) -> dict[str, str]:
        series = self.named.study.schedule.series
        folder = (
            self.staging.root / _FOLDER / fingerprint(reference, self.needs.phases, series)[:20]
        )
        if (folder / _NOTE).exists():
            note = _NOTES.validate_json((folder / _NOTE).read_bytes())
            (folder / _NOTE).touch()
        elif self.named.fetch:
            note = self._fetch(reference, folder)
        else:
            raise CaseError("its examination has not been fetched, and this command keeps no copy.")
        examination, schema = note.examination, columns.schema
        strata = [schema.strata.column] if schema.strata else []
        read = [*schema.covariates, *schema.added, *schema.eligible, *strata]
        # A version's schema says how its cohort coded the sexes. A cohort has yet to.
        coded = dict.fromkeys(() if self.named.is_cohort else schema.numeric)
        stated = {
            **demographics(examination, read, {**coded, **schema.spellings}),
            **({} if schema.one_case_per_patient else {"patient_id": examination.patient_id}),
            ACCESSION_NUMBER: examination.accession_number,
            STUDY_UID: examination.study_uid,
        }
        if picture := note.parts.get("image"):
            stated |= Candidate(picture.item.uid, note.parts).cells
        return {
            **{name: cell for name, cell in stated.items() if name not in columns},
            **{column: str(place_in(folder, part.item)) for column, part in note.parts.items()},
            **{name: "" for name in reference if name.endswith("series")},
        }

    def _fetch(self, reference: dict[str, str], folder: Path) -> _Note:
        if reference.get("patient_id", "") in self.named.gone:
            raise CaseError("its patient was forgotten.")
        examination = self._examination(reference)
        listing = self.archive.listing(examination, self.needs)
        if not listing.complete:
            raise PacsError("The PACS lists only some of an examination's images. Raise its limit.")

        def take(item: Item, named: bool = False) -> Part:
            with self.staging.downloads() as downloads:
                files = self.archive.files(examination, item, downloads / "item")
                arrival = Arrival(examination, item, files, place_in(folder, item), True, named)
                if isinstance(screened := copy_item(downloads, arrival), Fault):
                    raise screened
            return Part(item, screened, from_pacs=True)

        try:
            choose = self._picture if self.needs.modality == ULTRASOUND else self._outlined_series
            items = [item for item in listing.items if self.needs.takes(item.modality)]
            parts = choose(reference, examination, items, take)
        except (CaseError, PacsError):
            self.staging.remove(folder)
            raise
        stated = [part.screened for part in parts.values()]
        age = examination.age if examination.age is not None else stated[0].age
        note = _Note(replace(examination, age=age, sex=examination.sex or stated[0].sex), parts)
        with atomic_write(folder / _NOTE, mode=0o600) as draft:
            draft.write_bytes(_NOTES.dump_json(note))
        return note

    def _examination(self, reference: dict[str, str]) -> Examination:
        images = [cell for name, cell in reference.items() if name.endswith("image")]
        number = reference.get(ACCESSION_NUMBER) or next((c for c in images if not is_uid(c)), "")
        name = reference.get(STUDY_UID) or number or reference.get(IMAGE_UID) or images[0]
        if STUDY_UID in reference or number:
            keyword = "StudyInstanceUID" if STUDY_UID in reference else "AccessionNumber"
            found = self.archive.examinations(keyword, name)
        else:
            found = self.archive.holding(name)
        if not found:
            raise CaseError(f"{quoted(name)} is no file, and the PACS has no such examination.")
        if len({each.study_uid for each in found}) < len(found):
            raise CaseError("the PACS has its examination under two patients. Correct it there.")
        if patient := reference.get("patient_id"):
            found = [each for each in found if id_key(each.patient_id) == id_key(patient)]
        if not found:
            raise CaseError(f"the PACS has {quoted(name)} under another patient. Check the row.")
        if len(found) > 1:
            cure = STUDY_UID if patient else f"patient_id or {STUDY_UID}"
            raise CaseError(f"{quoted(name)} names {len(found)} examinations. Add a column {cure}.")
        if number and folded(number) != folded(found[0].accession_number):
            raise CaseError(f"its {STUDY_UID} has another accession number. Check the row.")
        if found[0].patient_id in self.named.gone:
            raise CaseError("its patient was forgotten.")
        return found[0]

    def _picture(
        self,
        reference: dict[str, str],
        examination: Examination,
        items: Sequence[Item],
        take: Callable[..., Part],
    ) -> dict[str, Part]:
        for name in (IMAGE_UID, "image"):
            items = _with_uid(items, reference.get(name), examination)
        if number := reference.get(INSTANCE_NUMBER):
            items = [item for item in items if id_key(item.number) == id_key(number)]
        if len(items) == 1:
            return {"image": _usable(take(items[0], named=True))}
        measured = {p.screened.pixels: p for p in map(take, items) if p.kept}
        # A box or a mask could have been drawn on any of the pictures.
        if len(measured) != 1 or reference.keys() & {"mask", _HAS_BOX}:
            numbers = listed(part.item.number or part.item.uid for part in measured.values())
            raise CaseError(
                f"{len(items)} pictures fit the row, with callipers on {numbers or 'none'}. "
                f"Name one in a column {INSTANCE_NUMBER} or {IMAGE_UID}."
            )
        return {"image": next(iter(measured.values()))}

    def _outlined_series(
        self,
        reference: dict[str, str],
        examination: Examination,
        items: Sequence[Item],
        take: Callable[..., Part],
    ) -> dict[str, Part]:
        parts, fetched = {}, set(_fetched_columns(self.needs, reference))
        masks = [take(item) for item in items if item.is_mask and any("mask" in c for c in fetched)]
        for phase, prefix in self.needs.prefixes.items():
            every = [item for item in items if item.is_series]
            series = _with_uid(every, reference.get(f"{prefix}image"), examination)
            if chosen := reference.get(f"{prefix}series"):
                series = [
                    s for s in series if folded(chosen) in (s.uid, s.number, folded(s.description))
                ]
            elif reference.get(f"{prefix}image") not in {item.uid for item in every}:
                series = [s for s in series if is_phase(s, phase, self.named.study.schedule.series)]
            if f"{prefix}mask" in fetched:
                uid = reference.get(f"{prefix}mask") or (not prefix and reference.get(IMAGE_UID))
                own = _with_uid([mask.item for mask in masks], uid or None, examination)
                pairs = [
                    (s, m)
                    for s in series
                    for m in masks
                    if m.item in own and s.uid in m.screened.refers_to
                ]
                if len(pairs) != 1:
                    uids = listed(mask.item.uid for mask in masks) or "it has none"
                    raise CaseError(
                        f"{len(pairs)} SEG or RTSTRUCT files fit the row. In column {prefix}mask, "
                        f"give a file or the UID of one of the examination's: {uids}."
                    )
                series, parts[f"{prefix}mask"] = [pairs[0][0]], pairs[0][1]
            if len(series) != 1:
                raise CaseError(
                    f"{len(series)} series fit the row. Put the UID of one in column "
                    f"{prefix}image: {listed(f'{s.description} ({s.uid})' for s in every)}."
                )
            parts[f"{prefix}image"] = _usable(take(series[0]))
        return parts


def _with_uid(items: Sequence[Item], cell: str | None, examination: Examination) -> list[Item]:
    """A cell that names the whole examination leaves them all."""
    if cell is None or not is_uid(cell) or cell == examination.study_uid:
        return list(items)
    return [item for item in items if cell in (item.uid, item.series_uid)]


def _usable(part: Part) -> Part:
    reason = part.screened.left_out
    if reason in (LeftOut.UNREADABLE, LeftOut.OTHER_PATIENT, LeftOut.FAILED):
        raise CaseError(f"what the PACS sent cannot be used: {reason.words}.")
    return part


def expire_named(staging: Staging, days: float) -> None:
    for folder in staging.root.glob(f"{_FOLDER}/*"):
        with suppress(FileNotFoundError):
            last_used = max(each.stat().st_mtime for each in (folder, *folder.glob(_NOTE)))
            if time.time() - last_used >= days * 86_400:
                _remove(staging, folder)


def forget_named(staging: Staging, patients: Patients) -> None:
    """A folder without its note, which a kill has left, could be anybody's."""
    for folder in staging.root.glob(f"{_FOLDER}/*"):
        note = folder / _NOTE
        if (
            not note.exists()
            or _NOTES.validate_json(note.read_bytes()).examination.patient_id in patients
        ):
            _remove(staging, folder)


def _remove(staging: Staging, folder: Path) -> None:
    """The note goes first, since it vouches for the rest."""
    (folder / _NOTE).unlink(missing_ok=True)
    staging.remove(folder)
