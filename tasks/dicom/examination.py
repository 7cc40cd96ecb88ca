"""An examination, which DICOM calls a study, and the things in it. Neither holds a name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Self

from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.dicom.needs import MASKS, VOLUMES

ACCESSION_NUMBER, STUDY_UID, IMAGE_UID = "accession_number", "study_uid", "image_uid"
INSTANCE_NUMBER = "instance_number"
KEYWORDS = (
    "StudyInstanceUID",
    "PatientID",
    "AccessionNumber",
    "StudyDate",
    "PatientBirthDate",
    "PatientAge",
    "PatientSex",
)
_UID = re.compile(r"(?=.{,64}$)[012](\.\d+){2,}")
_PER_YEAR = {"Y": 1, "M": 12, "W": 52, "D": 365}
_OLDEST = 120


class LeftOut(StrEnum):
    """Why a file or a series is no case. The ledger stores these values."""

    NO_IDS = "no_ids"
    FORGOTTEN = "forgotten"
    OTHER_MODALITY = "other_modality"
    OTHER_PATIENT = "other_patient"
    DISPUTED = "disputed"
    NOT_RETRIEVED = "not_retrieved"
    UNREADABLE = "unreadable"
    CINE = "cine"
    NOT_B_MODE = "not_b_mode"
    NO_CALLIPERS = "no_callipers"
    DUPLICATE = "duplicate"
    NO_MASK = "no_mask"
    NO_SERIES = "no_series"
    NO_PHASE = "no_phase"
    FAILED = "failed"

    @property
    def is_passing(self) -> bool:
        """Whether the next run tries again."""
        return self in (self.NOT_RETRIEVED, self.FAILED)

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    LeftOut.NO_IDS: "no patient ID or UID",
    LeftOut.FORGOTTEN: "a forgotten patient's",
    LeftOut.OTHER_MODALITY: "another modality",
    LeftOut.OTHER_PATIENT: "another patient in the header",
    LeftOut.DISPUTED: "filed under two patients",
    LeftOut.NOT_RETRIEVED: "not sent by the PACS",
    LeftOut.UNREADABLE: "unreadable",
    LeftOut.CINE: "a cine loop",
    LeftOut.NOT_B_MODE: "Doppler or M-mode",
    LeftOut.NO_CALLIPERS: "no callipers",
    LeftOut.DUPLICATE: "a copy of another picture",
    LeftOut.NO_MASK: "no SEG or RTSTRUCT yet",
    LeftOut.NO_SERIES: "a mask of no series that is there",
    LeftOut.NO_PHASE: "not yet outlined in every phase",
    LeftOut.FAILED: "a worker failed on it",
}


def is_uid(text: str) -> bool:
    return _UID.fullmatch(text) is not None


@dataclass(frozen=True)
class Examination:
    study_uid: str
    patient_id: str
    accession_number: str
    day: date | None
    age: int | None
    """Completed years, on that day."""
    sex: str
    """F, M or empty."""

    @classmethod
    def of(cls, header: Mapping[str, str]) -> Self:
        """From the values of `KEYWORDS`."""
        uid, patient, accession, day, born, age, sex = (header[each] for each in KEYWORDS)
        sex = sex.upper() if sex.upper() in ("F", "M") else ""
        return cls(uid, patient, accession, _day(day), _age(_day(day), _day(born), age), sex)

    def case_id(self, key: str) -> str:
        """The same however often, and in whatever encoding, the image arrives."""
        return f"{self.patient_id}-{fingerprint(self.study_uid, key)[:8]}"


@dataclass(frozen=True)
class Item:
    """What is fetched as one: a picture, a mask, or a whole CT series."""

    uid: str
    series_uid: str
    modality: str
    revision: str = ""
    """Changes when it has to be fetched again."""
    description: str = ""
    """Of a series."""
    files: int = 1
    number: str = ""
    """Of the image or the series, as a viewer shows it."""

    @property
    def order(self) -> tuple[int, str, str]:
        return len(self.number), self.number, self.uid

    @property
    def is_series(self) -> bool:
        return self.modality in VOLUMES

    @property
    def is_mask(self) -> bool:
        return self.modality in MASKS


@dataclass(frozen=True)
class Screened:
    """What a look at an item's files has shown."""

    left_out: LeftOut | None = None
    callipers: tuple[tuple[int, int], ...] = ()
    pixels: str = ""
    """A digest of them alone, which a copy under new UIDs shares."""
    refers_to: tuple[str, ...] = ()
    """The series that a mask was drawn on."""
    age: int | None = None
    sex: str = ""


def _day(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text.replace(".", ""))
    return None


def _age(day: date | None, born: date | None, stated: str) -> int | None:
    """Unknown births are often entered as 1900-01-01, or as the day of the examination."""
    if day and born and date(1900, 1, 1) < born < day:
        years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    elif (found := re.fullmatch(r"(\d{1,3})([YMWD]?)", stated.upper())) and int(found[1]):
        years = int(found[1]) // _PER_YEAR[found[2] or "Y"]
    else:
        return None
    return years if years <= _OLDEST else None
