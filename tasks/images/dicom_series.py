"""A CT series from a folder of DICOM files, or from one file with one or many frames."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import DamageError, decoding
from thyroflow.tasks.images.dicom_files import dicom_files
from thyroflow.tasks.images.dicom_frames import Frame, identity_of, normal_of
from thyroflow.tasks.images.dicom_values import DAMAGED, number, numbers, read_header, text
from thyroflow.tasks.images.volume import Box, Floats, Volume, check_voxels, rescale

_NOT_SCANS = ("SEG", "RTSTRUCT", "RTDOSE")
_UNSTATED = ("", "OT")
"""The modalities that converters write."""
_HU_RANGE = (-1024, 3071)
_MAX_REFERENCE_PICTURES = 3


@dataclass(frozen=True)
class _Slices:
    """Decodes only the slices that are asked for: a nodule lies in a few of some hundreds."""

    frames: list[Frame]
    decoded: dict[int, NDArray[Any]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), *self.frames[0].shape

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return np.stack([self._slice(z, box[1:]) for z in range(len(self.frames))[box[0]]])

    def _slice(self, z: int, box: Box) -> NDArray[Any]:
        frame = self.frames[z]
        name = Path(frame.dataset.filename).name
        with decoding(f"has pixels in {name} that cannot be decoded. Export the series again."):
            if z not in self.decoded:
                self.decoded[z] = frame.pixels()
            scale = frame.group("PixelValueTransformationSequence")
            if not text(scale, "RescaleIntercept") and self._needs_rescale(frame.dataset):
                raise CaseError(
                    f"has no rescale to Hounsfield units in {name}. Export the original series."
                )
            slope = number(scale, "RescaleSlope", 1) or 1.0
            intercept = number(scale, "RescaleIntercept", 0)
            stored = self.decoded[z][box]
            values = rescale(stored, slope, intercept)
            return _without_padding(values, stored, frame.dataset)

    def _needs_rescale(self, dataset: Dataset) -> bool:
        """Unsigned numbers cannot be Hounsfield units, which air takes far below zero."""
        unsigned_ct = text(dataset, "Modality") == "CT" and not dataset.get("PixelRepresentation")
        return unsigned_ct or any("RescaleIntercept" in frame.dataset for frame in self.frames)


def _without_padding(values: NDArray[Any], stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """NaN where nothing was scanned. Some files name a value that air or tissue has too."""
    ends = [*numbers(dataset, "PixelPaddingValue"), *numbers(dataset, "PixelPaddingRangeLimit")]
    if not ends or text(dataset, "Modality") == "MR":
        return values
    # The tag is often unsigned where the pixels are signed.
    limits = np.array(ends, np.int64).astype(stored.dtype)
    padded = (limits.min() <= stored) & (stored <= limits.max())
    padded &= (values < _HU_RANGE[0]) | (values > _HU_RANGE[1])
    return np.where(padded, np.nan, values) if padded.any() else values


def read_series(path: Path, series: str | None, series_column: str, modality: str | None) -> Volume:
    """`series` chooses among several by UID, number or description."""
    found: dict[str, list[Dataset]] = defaultdict(list)
    masks = False
    for file in dicom_files(path):
        with decoding(f"holds {file.name}, which is damaged or cut short. Export it again."):
            dataset = read_header(file)
            masks |= text(dataset, "Modality") in _NOT_SCANS
            if is_slice(dataset):
                found[text(dataset, "SeriesInstanceUID")].append(dataset)
    if not found:
        cure = "Are image and mask swapped?" if masks else "Give the folder of one CT series."
        raise CaseError(f"holds no DICOM slices with a position. {cure}")
    with decoding(DAMAGED):
        datasets = _chosen(found, series, series_column)
        frames = main_stack([frame for dataset in datasets for frame in Frame.all_in(dataset)])
        identity = identity_of(frames[0].dataset)
        for frame in frames:
            if modality:
                _check_kind(frame, modality)
            if identity.is_other_patient(identity_of(frame.dataset)):
                raise CaseError("has slices with different PatientIDs. Export the series again.")
        normal = normal_of(frames)
        frames.sort(key=lambda frame: float(frame.position @ normal))
        slices = _Slices(frames)
        check_voxels(slices.shape)
        axes = np.vstack([_step(frames, normal), frames[0].axes])
        return Volume.of(slices, frames[0].position, axes, identity)


def main_stack(frames: list[Frame]) -> list[Frame]:
    """Without the few pictures in another plane on which a scanner marks where the slices lie."""
    normals = np.array([frame.normal for frame in frames])
    # Of any seven frames, most belong to the stack.
    candidates = normals[: 2 * _MAX_REFERENCE_PICTURES + 1]
    parallel = max(np.abs(candidates @ normals.T) > 0.9, key=np.count_nonzero)
    stack = [frame for frame, kept in zip(frames, parallel, strict=True) if kept]
    others = len(frames) - len(stack)
    return stack if others <= min(_MAX_REFERENCE_PICTURES, len(stack) // 3) else frames


def _check_kind(frame: Frame, modality: str) -> None:
    stated = text(frame.dataset, "Modality")
    if stated not in (modality, *_UNSTATED):
        option = f', or set modality = "{stated}" under [features] and train on such scans'
        raise CaseError(
            f"has modality {stated}, not {modality}. "
            f"Give the {modality} series{option if stated in ('CT', 'MR') else ''}."
        )
    scale = frame.group("PixelValueTransformationSequence")
    unit = text(scale, "RescaleType").upper()
    if modality != "CT" or unit in ("", "HU") or unit.startswith("HOUN"):
        return
    # Converters write US, for unspecified, over Hounsfield units. These then show in the
    # intercept, or in the image type, as an original CT image may have no others.
    original = text(frame.dataset, "ImageType").startswith("ORIGINAL")
    if unit != "US" or not (original or -1024 <= number(scale, "RescaleIntercept", 0) <= -1000):
        raise CaseError(
            f"has rescale type {unit}, so its values are not Hounsfield units. "
            "Give the conventional CT series."
        )


def is_slice(dataset: Dataset) -> bool:
    """False for what an archive exports beside a series: scouts, dose reports, screenshots."""
    if text(dataset, "Modality") in _NOT_SCANS or "LOCALIZER" in text(dataset, "ImageType"):
        return False
    ct = dataset.file_meta.get("MediaStorageSOPClassUID") in (
        CTImageStorage,
        EnhancedCTImageStorage,
    )
    if ct and "PixelData" not in dataset:
        raise DamageError
    placed = "ImagePositionPatient" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    return placed and "PixelData" in dataset and dataset.get("SamplesPerPixel", 1) == 1


def _chosen(found: dict[str, list[Dataset]], series: str | None, column: str) -> list[Dataset]:
    def names(uid: str) -> tuple[str, str]:
        first = found[uid][0]
        numbered = "".join(f"{value:.0f}" for value in numbers(first, "SeriesNumber"))
        return numbered, text(first, "SeriesDescription")

    matching = [
        uid
        for uid in found
        if series is None
        or series.strip().casefold() in (uid, *(name.strip().casefold() for name in names(uid)))
    ]
    if len(matching) == 1:
        return found[matching[0]]
    listed = "; ".join(
        f"{' '.join(names(uid)).strip()} ({len(found[uid])} files, UID {uid})" for uid in found
    )
    named = "" if series is None else f" named {series}"
    raise CaseError(
        f"holds {len(matching) or 'no'} series{named}. "
        f"Put the number, description or UID of one in column {column}: {listed}."
    )


def _step(frames: list[Frame], normal: Floats) -> Floats:
    """From one slice to the next, which must be the same all along."""
    if len(frames) == 1:
        thickness = number(frames[0].group("PixelMeasuresSequence"), "SliceThickness", 0)
        if not thickness:
            raise CaseError("is one slice with no thickness. Give the folder of the whole series.")
        return normal * thickness
    positions = np.array([frame.position for frame in frames])
    heights = positions @ normal
    gaps = np.diff(heights)
    if gaps.min() < 0.01:
        raise CaseError(
            f"has two slices at {heights[gaps.argmin()]:.2f} mm. "
            "Remove the copy, or put each phase in its own folder."
        )
    step: Floats = (positions[-1] - positions[0]) / (len(frames) - 1)
    # Scanners round positions to as little as one decimal.
    astray = np.abs(positions - positions[0] - np.arange(len(frames))[:, None] * step).max()
    if gaps.max() > 1.45 * gaps.min() or astray > 0.2 * gaps.min():
        raise CaseError(
            f"has a missing slice or uneven spacing: slices are {gaps.min():.2f} mm apart, but "
            f"{gaps.max():.2f} mm after {heights[gaps.argmax()]:.2f} mm. Export the series again."
        )
    # So little drift within the plane is rounding, which must not reach the spacing.
    straight: Floats = normal * (step @ normal)
    return straight if np.abs(step - straight).max() * len(frames) < 0.2 else step
