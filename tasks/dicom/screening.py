"""Whether an item of an examination can be a case, and its copy if so."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from scipy import ndimage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.dicom.callipers import find_callipers
from thyroflow.tasks.dicom.copies import copy_of
from thyroflow.tasks.dicom.examination import KEYWORDS, Examination, Item, LeftOut, Screened
from thyroflow.tasks.dicom.needs import ULTRASOUND
from thyroflow.tasks.images.decoding import decoding
from thyroflow.tasks.images.dicom_values import DAMAGED, items, read_header, text, whole
from thyroflow.tasks.images.pictures import Rgb
from thyroflow.tasks.images.ultrasound_files import read_scan

_TRACES = 2, 3
"""The spatial formats of M-mode and of a spectrum."""
_COLOUR_FLOW = 2
_FLOW_SHARE = 0.002
_FLOW_OVER_GREEN = 70


def screen(
    examination: Examination,
    item: Item,
    files: Sequence[Path],
    keep: Callable[[str, bytes], None],
    *,
    any_picture: bool = False,
) -> Screened:
    """`keep` gets the UID and the copy of each file. `any_picture` is for one that was named."""
    found, kept = Screened(), set()
    try:
        with decoding(DAMAGED):
            headers = [read_header(file) for file in files]
            stated = [Examination.of({k: text(each, k) for k in KEYWORDS}) for each in headers]
            own = examination.study_uid, examination.patient_id
            if any((each.study_uid, each.patient_id) != own for each in stated):
                return Screened(LeftOut.OTHER_PATIENT)
            if item.modality == ULTRASOUND:
                found = _picture(headers[0], files[0])
                if found.left_out and not any_picture:
                    return found
            for header, file in zip(headers, files, strict=True):
                # Of two copies of a file, the older may be the one that was never compressed.
                if (uid := text(header, "SOPInstanceUID")) not in kept:
                    keep(uid, copy_of(header, file))
                    kept.add(uid)
            return replace(
                found,
                refers_to=_drawn_on(headers[0]) if item.is_mask else (),
                age=stated[0].age,
                sex=stated[0].sex,
            )
    except CaseError:
        return Screened(LeftOut.UNREADABLE)


def _picture(header: Dataset, file: Path) -> Screened:
    # A sonographer measures on a frozen frame, and saves that as a still.
    if whole(header, "NumberOfFrames", 1) > 1:
        return Screened(LeftOut.CINE)
    pixels = read_scan(file).pixels
    regions = items(header, "SequenceOfUltrasoundRegions")
    if _shows_flow(pixels) or any(
        each.get("RegionSpatialFormat") in _TRACES or each.get("RegionDataType") == _COLOUR_FLOW
        for each in regions
    ):
        return Screened(LeftOut.NOT_B_MODE)
    if len(callipers := find_callipers(pixels)) < 2:
        return Screened(LeftOut.NO_CALLIPERS)
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()
    return Screened(callipers=tuple(callipers), pixels=digest)


def _shows_flow(pixels: Rgb) -> bool:
    """Patches of red or blue, away from the banners and colour bars at the screen's edge."""
    height, width, _ = pixels.shape
    middle = pixels[height // 6 : -height // 6, width // 6 : -width // 6].astype(np.int16)
    flow = np.maximum(middle[..., 0], middle[..., 2]) - middle[..., 1] > _FLOW_OVER_GREEN
    return bool(flow.any() and ndimage.minimum_filter(flow, 3).mean() > _FLOW_SHARE)


def _drawn_on(mask: Dataset) -> tuple[str, ...]:
    series = items(mask, "ReferencedSeriesSequence") + [
        each
        for frame in items(mask, "ReferencedFrameOfReferenceSequence")
        for study in items(frame, "RTReferencedStudySequence")
        for each in items(study, "RTReferencedSeriesSequence")
    ]
    return tuple(sorted({text(each, "SeriesInstanceUID") for each in series} - {""}))
