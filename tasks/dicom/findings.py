"""What a report says: a case's risk, and the outline that it was measured in."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

HEADER = (
    "StudyInstanceUID",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "IssuerOfPatientID",
)
"""What a report repeats of its examination, so that the PACS files it there."""
_COMPREHENSIVE_SR = "1.2.840.10008.5.1.4.1.1.88.33"


@dataclass(frozen=True)
class Instance:
    series_uid: str
    uid: str
    sop_class: str


@dataclass(frozen=True)
class Contour:
    image: Instance
    frame: int | None
    """Counted from 1, in a file that has several."""
    points: tuple[tuple[float, float], ...]
    """(x, y) from the picture's top left corner, so the first pixel's centre is (0.5, 0.5)."""


@dataclass(frozen=True)
class Tracing:
    phase: str
    contours: tuple[Contour, ...]
    axes_mm: tuple[float, float] | None
    """Its longest diameter and its extent across that, where it is largest; None with no scale."""


@dataclass(frozen=True)
class Finding:
    """With no risk, it withdraws an earlier one."""

    modality: str
    version: int
    tracings: tuple[Tracing, ...]
    risk: float | None
    risk_of: str
    thresholds: Mapping[str, float]
    """By rule; the first one makes the call."""
    remark: str = ""

    @property
    def images(self) -> list[Instance]:
        return list(dict.fromkeys(c.image for each in self.tracings for c in each.contours))


def derived_uid(*parts: str) -> str:
    """The same for the same parts, so that a second attempt makes no second object."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, chr(0).join(parts)).int}"


def report_instance(uid: str) -> Instance:
    """Each report has a series of its own, since some archives refuse to add to a closed one."""
    return Instance(derived_uid(uid, "series"), uid, _COMPREHENSIVE_SR)
