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
from thyroflow.tasks.images.dicom_files import dicom_files
from thyroflow.tasks.images.dicom_frames import Frame, normal_of, parsing, read_header
from thyroflow.tasks.images.volume import Box, Floats, Volume, check_voxels, rescale

_NOT_SCANS = ("SEG", "RTSTRUCT", "RTDOSE")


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
        with parsing(f"has pixels in {name} that cannot be decoded. Export the series again."):
            if z not in self.decoded:
                self.decoded[z] = frame.pixels().reshape(frame.shape)
                if "PerFrameFunctionalGroupsSequence" not in frame.dataset:
                    del frame.dataset.PixelData
            scale = frame.group("PixelValueTransformationSequence")
            slope, intercept = scale.get("RescaleSlope"), scale.get("RescaleIntercept")
            if intercept is None and self._needs_rescale(frame.dataset):
                raise CaseError(
                    f"has no rescale to Hounsfield units in {name}. Export the original series."
                )
            return rescale(self.decoded[z][box], float(slope or 1), float(intercept or 0))

    def _needs_rescale(self, dataset: Dataset) -> bool:
        """Unsigned numbers cannot be Hounsfield units, which air takes far below zero."""
        unsigned_ct = dataset.get("Modality") == "CT" and not dataset.PixelRepresentation
        return unsigned_ct or any("RescaleIntercept" in frame.dataset for frame in self.frames)


def read_series(path: Path, series: str | None, series_column: str) -> Volume:
    """`series` chooses among several by UID, number or description."""
    found: dict[str, list[Dataset]] = defaultdict(list)
    masks = False
    for file in dicom_files(path):
        with parsing(f"holds {file.name}, which is damaged or cut short. Export it again."):
            dataset = read_header(file)
            masks |= dataset.get("Modality") in _NOT_SCANS
            if _is_slice(dataset):
                found[str(dataset.get("SeriesInstanceUID"))].append(dataset)
    if not found:
        cure = "Are image and mask swapped?" if masks else "Give the folder of one CT series."
        raise CaseError(f"holds no DICOM slices with a position. {cure}")
    with parsing():
        datasets = _chosen(found, series, series_column)
        frames = [frame for dataset in datasets for frame in Frame.all_in(dataset)]
        normal = normal_of(frames)
        frames.sort(key=lambda frame: float(frame.position @ normal))
        slices = _Slices(frames)
        check_voxels(slices.shape)
        axes = np.vstack([_step(frames, normal), frames[0].axes])
        return Volume.of(slices, frames[0].position, axes, datasets[0].get("FrameOfReferenceUID"))


def _is_slice(dataset: Dataset) -> bool:
    """False for what an archive exports beside a series: scouts, dose reports, screenshots."""
    if dataset.get("Modality") in _NOT_SCANS or "LOCALIZER" in (dataset.get("ImageType") or ()):
        return False
    ct = dataset.file_meta.get("MediaStorageSOPClassUID") in (
        CTImageStorage,
        EnhancedCTImageStorage,
    )
    if ct and "PixelData" not in dataset:
        raise EOFError
    placed = "ImagePositionPatient" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    return placed and "PixelData" in dataset and dataset.get("SamplesPerPixel", 1) == 1


def _chosen(found: dict[str, list[Dataset]], series: str | None, column: str) -> list[Dataset]:
    def names(uid: str) -> tuple[str, str]:
        first = found[uid][0]
        number = first.get("SeriesNumber")
        return "" if number is None else str(int(number)), first.get("SeriesDescription") or ""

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
        thickness = frames[0].group("PixelMeasuresSequence").get("SliceThickness")
        if not thickness:
            raise CaseError("is one slice with no thickness. Give the folder of the whole series.")
        return normal * float(thickness)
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
