"""Where a study's copies of examinations lie. No name in a path gives a patient away."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from thyroflow.infra.home import Home
from thyroflow.infra.storage.atomic import draft_folder, reporting_full_disk, sweep
from thyroflow.registry.study_events import patient_digest
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.dicom.examination import Examination, Item, is_uid
from thyroflow.tasks.study.spec import Study


@dataclass(frozen=True)
class Staging:
    root: Path
    study: str

    @classmethod
    def of(cls, home: Home, study: Study) -> Self:
        return cls((study.schedule.staging or home.path / "staging") / study.name, study.name)

    def patient(self, patient_id: str) -> Path:
        return self.root / patient_digest(self.study, patient_id)[:20]

    def folder(self, examination: Examination) -> Path:
        name = fingerprint(examination.study_uid, examination.patient_id)[:20]
        return self.patient(examination.patient_id) / name

    def path(self, examination: Examination, item: Item) -> Path:
        return place_in(self.folder(examination), item)

    @contextmanager
    def downloads(self) -> Iterator[Path]:
        """For files as they arrive, with whole headers. The next use removes what a kill left."""
        with reporting_full_disk():
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            with draft_folder(self.root) as folder:
                yield folder

    def remove(self, folder: Path) -> None:
        """A patient's folder, or something within it."""
        with suppress(FileNotFoundError):
            (shutil.rmtree if folder.is_dir() else Path.unlink)(folder)
        if folder.parent != self.root:
            with suppress(OSError):  # Unless it holds more.
                folder.parent.rmdir()
        sweep(self.root)


def place_in(folder: Path, item: Item) -> Path:
    return folder / (file_name(item.uid).removesuffix(".dcm" * item.is_series))


def file_name(uid: str) -> str:
    return f"{uid if is_uid(uid) else fingerprint(uid)[:20]}.dcm"
