"""Masks as DICOM SEG or RTSTRUCT."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import EMPTY, Mask, align
from thyroflow.tasks.images.contours import fill_contours
from thyroflow.tasks.images.dicom_files import dicom_files
from thyroflow.tasks.images.dicom_frames import Frame, normal_of, parsing, read_header
from thyroflow.tasks.images.labels import Label, choose
from thyroflow.tasks.images.volume import Floats, Volume, check_voxels


def read_dicom_mask(path: Path, image: Volume, label: Label) -> Mask:
    """From the file, or from a folder that holds one such file."""
    with parsing():
        datasets = map(read_header, dicom_files(path))
        masks = [one for one in datasets if one.get("Modality") in ("SEG", "RTSTRUCT")]
        if not masks:
            raise CaseError("is not a DICOM SEG or RTSTRUCT. Are image and mask swapped?")
        if len(masks) > 1:
            raise CaseError(f"holds {len(masks)} SEG or RTSTRUCT files. Give the path of one.")
        return (_segmentation if masks[0].Modality == "SEG" else _structure)(masks[0], image, label)


def _check_space(frame_of_reference: str | None, image: Volume) -> None:
    if len({frame_of_reference, image.frame_of_reference} - {None, ""}) > 1:
        raise CaseError(
            "was drawn on another scan: its frame of reference is not the image's. "
            "Give the series that it was drawn on."
        )


def _structure(dataset: Dataset, image: Volume, label: Label) -> Mask:
    # pydicom returns as much of a sequence as a truncated file holds, which is part of a nodule.
    stored: Any = dataset.get_item("ROIContourSequence", keep_deferred=True)
    if stored.is_raw and stored.value_tell + stored.length > Path(dataset.filename).stat().st_size:
        raise EOFError
    outlines = {
        int(roi.ReferencedROINumber): [
            contour
            for contour in roi.get("ContourSequence") or []
            if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
        ]
        for roi in dataset.ROIContourSequence
    }
    drawn = [roi for roi in dataset.StructureSetROISequence if outlines.get(int(roi.ROINumber))]
    roi = drawn[choose([(int(roi.ROINumber), roi.get("ROIName") or "") for roi in drawn], label)]
    _check_space(roi.get("ReferencedFrameOfReferenceUID"), image)
    return fill_contours([_points(contour) for contour in outlines[int(roi.ROINumber)]], image)


def _points(contour: Dataset) -> Floats:
    # From the raw text, since pydicom makes an object of every number.
    stored: Any = contour.get_item("ContourData")
    numbers = stored.value.rstrip(b"\0 ").split(b"\\")
    return np.array(list(map(float, numbers))).reshape(int(contour.NumberOfContourPoints), 3)


def _segmentation(dataset: Dataset, image: Volume, label: Label) -> Mask:
    _check_space(dataset.get("FrameOfReferenceUID"), image)
    segments = [
        (int(segment.SegmentNumber), segment.get("SegmentLabel") or "")
        for segment in dataset.SegmentSequence
        if segment.SegmentNumber
    ]
    number, _ = segments[choose(segments, label)]
    label_map = dataset.SegmentationType == "LABELMAP"
    frames = [
        frame
        for frame in Frame.all_in(dataset)
        if label_map
        or frame.group("SegmentIdentificationSequence").ReferencedSegmentNumber == number
    ]
    if not frames:
        raise CaseError(EMPTY)
    normal = normal_of(frames)
    frames.sort(key=lambda frame: float(frame.position @ normal))
    offsets = np.array([frame.position for frame in frames]) - frames[0].position
    heights = offsets @ normal
    if np.abs(offsets - heights[:, None] * normal).max() > 0.2:
        raise CaseError("has frames that are shifted against each other. Export it again.")
    step = _slice_step(frames[0], heights, float(np.abs(image.axes @ normal).max()))
    places = np.rint(heights / step).astype(int).tolist()
    shape = places[-1] + 1, *frames[0].shape
    check_voxels(shape)
    inside = np.zeros(shape, np.bool_)
    half = float(dataset.get("MaximumFractionalValue") or 1) / 2
    for place, frame in zip(places, frames, strict=True):
        pixels = frame.pixels()
        inside[place] |= pixels == number if label_map else pixels >= half
    volume = Volume.of(inside, frames[0].position, np.vstack([normal * step, frames[0].axes]))
    return align(volume.voxels(), volume.origin, volume.axes, image)


def _slice_step(frame: Frame, heights: Floats, image_step: float) -> float:
    """Empty frames are left out, so the gaps between the others do not tell the spacing."""
    gaps = np.diff(heights)
    least_gap = float(gaps[gaps > 0.01].min(initial=np.inf))
    stated = abs(float(frame.group("PixelMeasuresSequence").get("SpacingBetweenSlices") or 0))
    for step in (stated, image_step, least_gap):
        if step and np.abs(heights / step - np.rint(heights / step)).max() < 0.2:
            return step
    raise CaseError("has unevenly spaced frames. Export it again.")
