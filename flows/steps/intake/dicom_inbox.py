"""The DICOM files in the inbox, as examinations. Nothing there is changed."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.intake.inbox import within_roots
from thyroflow.infra import storage
from thyroflow.registry.examinations import InboxFile, inbox_files, replace_inbox_files
from thyroflow.registry.study_events import Patients, forgotten
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.dicom.examination import KEYWORDS, Examination, Item, LeftOut
from thyroflow.tasks.dicom.needs import VOLUMES
from thyroflow.tasks.images.dicom_files import is_dicom
from thyroflow.tasks.study.schedule_spec import Schedule


@dataclass
class Dropped:
    """One patient's files of one examination."""

    examination: Examination
    files: dict[Item, list[Path]] = field(default_factory=dict)
    new: int = 0
    """How many of them no earlier run has seen."""
    settled: bool = True

    def files_of(self, item: Item, downloads: Path) -> list[Path]:
        return self.files[item]


@dataclass
class DicomInbox:
    examinations: list[Dropped] = field(default_factory=list)
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    """Of the new files that belong to no examination, and of second copies."""


def walk_inbox(schedule: Schedule) -> Iterator[Path]:
    """What hides a file, such as a locked folder, is reported when tables are looked for."""
    for folder, folders, names in os.walk(schedule.inbox):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for path in (Path(folder, name) for name in names if not name.startswith((".", "~$"))):
            if not path.is_symlink() or within_roots(schedule, str(path)):
                yield path


def scan_dicom(
    context: StudyContext, files: Collection[Path], listed: Collection[Path]
) -> DicomInbox:
    """`listed` has the files and folders that tables name, which are those tables' cases."""
    schedule, found = context.study.schedule, DicomInbox()
    with context.read() as tx:
        known, gone = inbox_files(tx), forgotten(tx)
    stamped = [
        (stamp, path)
        for path in files
        if path.is_file() and not any(each in listed for each in (path, *path.parents))
        if (stamp := storage.stat(path))
    ]
    new, seen = [], set()
    dropped: dict[tuple[str, str], Dropped] = {}
    copies = defaultdict[tuple[str, str, str], list[tuple[Item, Path]]](list)
    for stamp, path in sorted(stamped, key=lambda each: (each[0].saved, each[1])):
        seen.add(key := fingerprint(os.fsencode(path).hex(), stamp.tag))
        file = known.get(key) or _read(path, key, f"{stamp.size} {stamp.saved}", gone)
        settled = time.time() - stamp.changed >= schedule.settle_seconds
        if is_new := (settled or not schedule.settle_seconds) and key not in known:
            new.append(file)
            found.left_out.update(filter(None, [file.left_out]))
        if file.examination and file.item:
            own = file.examination.study_uid, file.examination.patient_id
            group = dropped.setdefault(own, Dropped(file.examination))
            group.new += is_new
            group.settled &= is_new or key in known
            same = copies[(*own, file.item.series_uid if file.item.is_series else file.item.uid)]
            if any(item.uid == file.item.uid for item, _ in same):
                found.left_out[LeftOut.DUPLICATE] += is_new
            else:
                same.append((file.item, path))
    for (study_uid, patient_id, uid), same in copies.items():
        revision = fingerprint(sorted((item.uid, item.revision) for item, _ in same))
        item = replace(same[0][0], uid=uid, revision=revision, files=len(same))
        dropped[study_uid, patient_id].files[item] = [path for _, path in same]
    if new or known.keys() - seen:
        with context.write() as tx:
            gone = forgotten(tx)
            kept = [file for file in new if (file.patient_id or "") not in gone]
            replace_inbox_files(tx, known.keys() - seen, kept)
    found.examinations = list(dropped.values())
    return found


def _read(path: Path, key: str, revision: str, gone: Patients) -> InboxFile:
    from thyroflow.tasks.images.decoding import decoding
    from thyroflow.tasks.images.dicom_values import DAMAGED, read_header, text

    try:
        with decoding(DAMAGED):
            if not is_dicom(path) or path.name.upper() == "DICOMDIR":
                is_empty = path.suffix.lower() == ".dcm"
                return InboxFile(key=key, left_out=LeftOut.UNREADABLE if is_empty else None)
            header = read_header(path)
            examination = Examination.of({each: text(header, each) for each in KEYWORDS})
            uid, series, modality = (
                text(header, each) for each in ("SOPInstanceUID", "SeriesInstanceUID", "Modality")
            )
            number = text(header, "SeriesNumber" if modality in VOLUMES else "InstanceNumber")
            described = text(header, "SeriesDescription") if modality in VOLUMES else ""
    except (CaseError, FileNotFoundError):
        return InboxFile(key=key, left_out=LeftOut.UNREADABLE)
    if not all((examination.patient_id, examination.study_uid, uid, series)):
        return InboxFile(key=key, left_out=LeftOut.NO_IDS)
    if examination.patient_id in gone:
        return InboxFile(key=key, left_out=LeftOut.FORGOTTEN)
    item = Item(uid, series, modality, revision, described, number=number)
    return InboxFile(key=key, patient_id=examination.patient_id, examination=examination, item=item)
