"""Masks as DICOM SEG or RTSTRUCT."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import EMPTY, Mask, align
from thyroflow.tasks.images.contours import fill_contours
from thyroflow.tasks.images.decoding import DamageError, decoding
from thyroflow.tasks.images.dicom_files import dicom_files
from thyroflow.tasks.images.dicom_frames import Frame, identity_of, normal_of
from thyroflow.tasks.images.dicom_values import DAMAGED, items, number, read_header, text, whole
from thyroflow.tasks.images.labels import Label, choose
from thyroflow.tasks.images.volume import Floats, Volume, check_voxels

_EXCLUSIVE = "CLOSEDPLANAR_XOR"


def read_dicom_mask(path: Path, image: Volume, label: Label) -> Mask:
    """From the file, or from a folder that holds one such file."""
    with decoding(DAMAGED):
        datasets = map(read_header, dicom_files(path))
        masks = [one for one in datasets if text(one, "Modality") in ("SEG", "RTSTRUCT")]
        if not masks:
            raise CaseError("is not a DICOM SEG or RTSTRUCT. Are image and mask swapped?")
        if len(masks) > 1:
            raise CaseError(f"holds {len(masks)} SEG or RTSTRUCT files. Give the path of one.")
        if image.identity.is_other_patient(identity_of(masks[0])):
            raise CaseError("has another PatientID than its image. Give this patient's mask.")
        read = _segmentation if text(masks[0], "Modality") == "SEG" else _structure
        return read(masks[0], image, label)


def _check_space(frame_of_reference: str, image: Volume) -> None:
    if len({frame_of_reference, image.identity.frame_of_reference} - {""}) > 1:
        raise CaseError(
            "was drawn on another scan: its frame of reference is not the image's. "
            "Give the series that it was drawn on."
        )


def _structure(dataset: Dataset, image: Volume, label: Label) -> Mask:
    # pydicom returns as much of a sequence as a truncated file holds, which is part of a nodule.
    stored: Any = dataset.get_item("ROIContourSequence", keep_deferred=True)
    size = Path(dataset.filename).stat().st_size
    measured = stored is not None and stored.is_raw and not dataset.buffer
    if stored is None or (measured and stored.value_tell + stored.length > size):
        raise DamageError
    outlines = {
        whole(roi, "ReferencedROINumber"): [
            contour
            for contour in items(roi, "ContourSequence")
            if text(contour, "ContourGeometricType") in ("CLOSED_PLANAR", _EXCLUSIVE)
        ]
        for roi in items(dataset, "ROIContourSequence")
    }
    rois = {whole(roi, "ROINumber"): roi for roi in items(dataset, "StructureSetROISequence")}
    drawn = [(key, text(roi, "ROIName")) for key, roi in rois.items() if outlines.get(key)]
    chosen, _ = drawn[choose(drawn, label)]
    _check_space(text(rois[chosen], "ReferencedFrameOfReferenceUID"), image)
    return fill_contours(
        [_points(contour) for contour in outlines[chosen]],
        image,
        through_edge=text(dataset, "ManufacturerModelName") == "rt-utils",
        exclusive=text(outlines[chosen][0], "ContourGeometricType") == _EXCLUSIVE,
    )


def _points(contour: Dataset) -> Floats:
    # From the raw text, since pydicom makes an object of every number.
    stored = getattr(contour.get_item("ContourData"), "value", None)
    if not isinstance(stored, bytes):
        raise DamageError
    try:
        points = np.array(list(map(float, stored.rstrip(b"\0 ").split(b"\\"))))
    except ValueError:
        raise DamageError from None
    if len(points) != 3 * whole(contour, "NumberOfContourPoints"):
        raise DamageError
    return points.reshape(-1, 3)


def _segmentation(dataset: Dataset, image: Volume, label: Label) -> Mask:
    _check_space(text(dataset, "FrameOfReferenceUID"), image)
    if "PixelData" not in dataset:
        raise DamageError
    segments = [
        (whole(segment, "SegmentNumber"), text(segment, "SegmentLabel"))
        for segment in items(dataset, "SegmentSequence")
        if whole(segment, "SegmentNumber")
    ]
    chosen, _ = segments[choose(segments, label)]
    label_map = text(dataset, "SegmentationType") == "LABELMAP"
    frames = [
        frame
        for frame in Frame.all_in(dataset)
        if label_map
        or whole(frame.group("SegmentIdentificationSequence"), "ReferencedSegmentNumber") == chosen
    ]
    if not frames:
        raise CaseError(EMPTY)
    if frames[0].encoding.samples > 1:
        raise DamageError
    normal = normal_of(frames)
    frames.sort(key=lambda frame: float(frame.position @ normal))
    offsets = np.array([frame.position for frame in frames]) - frames[0].position
    heights = offsets @ normal
    if np.abs(offsets - heights[:, None] * normal).max() > 0.2:
        raise CaseError("has frames that are shifted against each other. Export it again.")
    step = _slice_step(frames[0], heights, image)
    places = np.rint(heights / step).astype(int).tolist()
    shape = places[-1] + 1, *frames[0].shape
    check_voxels(shape)
    inside = np.zeros(shape, np.bool_)
    half = (number(dataset, "MaximumFractionalValue", 1) or 1) / 2
    for place, frame in zip(places, frames, strict=True):
        pixels = frame.pixels()
        inside[place] |= pixels == chosen if label_map else pixels >= half
    volume = Volume.of(inside, frames[0].position, np.vstack([normal * step, frames[0].axes]))
    return align(volume.voxels(), volume.origin, volume.axes, image)


def _slice_step(frame: Frame, heights: Floats, image: Volume) -> float:
    """Empty frames are left out, so the gaps between the others may not tell the spacing."""
    measures = frame.group("PixelMeasuresSequence")
    stated = abs(number(measures, "SpacingBetweenSlices", 0))
    thickness = abs(number(measures, "SliceThickness", 0))
    image_step = float(np.abs(image.axes @ frame.normal).max())
    gaps = np.diff(heights)
    gaps = gaps[gaps > 0.01]
    least_gap = float(gaps.min()) if len(gaps) else 0.0
    sources = {
        text(s, "SeriesInstanceUID") for s in items(frame.dataset, "ReferencedSeriesSequence")
    }
    if abs(least_gap - thickness) < 0.05 * thickness:
        steps = stated, thickness, least_gap
    elif image.identity.series in sources - {""} or 0 < least_gap < 1.5 * image_step:
        steps = stated, image_step, least_gap
    else:
        # It may come from a series of thicker slices, whose step is the gap that recurs.
        recurs = np.count_nonzero(gaps < 1.2 * least_gap) > 1
        steps = stated, least_gap if recurs else thickness, least_gap or image_step
    for step in steps:
        if step > 0.01 and np.abs(heights / step - np.rint(heights / step)).max() < 0.2:
            return step
    raise CaseError("has unevenly spaced frames. Export it again.")
