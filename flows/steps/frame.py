"""The whole ultrasound picture of a scored case, on which a reviewer can draw a box."""

import io
from dataclasses import dataclass

from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.infra.errors import ServiceError
from thyroflow.registry.files import fetch_files
from thyroflow.registry.scores import ScoreRecord
from thyroflow.tasks.core.case import CaseFiles
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics


@dataclass(frozen=True)
class Frame:
    png: bytes
    width: int
    height: int
    aspect: float
    """A pixel's height over its width."""


def frame_of(version: LoadedVersion, row: ScoreRecord) -> Frame | None:
    """None unless the case takes a box, and its files are still those that were scored."""
    takes_box = isinstance(version.scorer.extractor, UltrasoundRadiomics)
    # A row that is at fault may name a file that the inbox refused to read.
    at_fault = row.reason_code is not None and row.reason_code.about_row
    if (
        not takes_box
        or at_fault
        or row.reason_code is ReasonCode.VOIDED
        or row.record.cells.get("mask")
    ):
        return None
    (case,) = version.extraction.identify([version.recall(row.record, row.origin)])
    if not case.located or case.digests != row.record.digests:
        return None
    (frame,) = version.extraction.workers.map("Drawing", _read, None, [case.located])
    return frame if isinstance(frame, Frame) else None


def _read(_: None, files: CaseFiles) -> Frame | None:
    from PIL import Image

    from thyroflow.tasks.images.ultrasound_files import read_scan

    try:
        with case_errors(ServiceError):
            scan = read_scan(fetch_files(files).files["image"], files.numbers.get("frame"))
    except CaseError:
        return None
    png = io.BytesIO()
    Image.fromarray(scan.pixels).save(png, "PNG", compress_level=1)
    return Frame(png.getvalue(), scan.shape[1], scan.shape[0], scan.aspect)
