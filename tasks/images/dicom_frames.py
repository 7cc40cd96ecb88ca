"""DICOM files as frames in patient space, whether a file holds one frame or many."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.dicom_pixels import Encoding
from thyroflow.tasks.images.dicom_values import functional_group, items, numbers, text
from thyroflow.tasks.images.volume import Floats, Identity


def identity_of(dataset: Dataset) -> Identity:
    keywords = "PatientID", "SeriesInstanceUID", "FrameOfReferenceUID"
    return Identity(*(text(dataset, keyword) for keyword in keywords))


@dataclass(frozen=True)
class Frame:
    dataset: Dataset
    encoding: Encoding
    index: int
    position: Floats
    """The centre of the first pixel."""
    axes: Floats
    """The steps from a pixel to the next one down and to the next one across."""

    @classmethod
    def all_in(cls, dataset: Dataset) -> list["Frame"]:
        encoding = Encoding.of(dataset)
        if max(1, len(items(dataset, "PerFrameFunctionalGroupsSequence"))) != encoding.frames:
            raise CaseError("does not give a position for each of its frames. Export it again.")
        return [cls._at(dataset, encoding, index) for index in range(encoding.frames)]

    @classmethod
    def _at(cls, dataset: Dataset, encoding: Encoding, index: int) -> "Frame":
        place, plane, measures = (
            functional_group(dataset, index, f"{name}Sequence")
            for name in ("PlanePosition", "PlaneOrientation", "PixelMeasures")
        )
        spacing = numbers(measures, "PixelSpacing")
        if len(spacing) != 2 or spacing.min() < 1e-6:
            raise CaseError("has no pixel spacing. Export the original series.")
        unit = numbers(plane, "ImageOrientationPatient", 6).reshape(2, 3)[::-1]
        if np.linalg.norm(np.cross(*unit)) < 0.5:
            raise CaseError("has no usable ImageOrientationPatient. Export it again.")
        axes = unit / np.sqrt((unit * unit).sum(axis=1, keepdims=True)) * spacing[:, None]
        return cls(dataset, encoding, index, numbers(place, "ImagePositionPatient", 3), axes)

    @property
    def shape(self) -> tuple[int, int]:
        return self.encoding.shape

    @property
    def normal(self) -> Floats:
        normal: Floats = np.cross(self.axes[1], self.axes[0])
        return normal / np.linalg.norm(normal)

    def group(self, name: str) -> Dataset:
        """Where this frame's attributes of a functional group are."""
        return functional_group(self.dataset, self.index, name)

    def pixels(self) -> NDArray[Any]:
        return self.encoding.stored_frame(Path(self.dataset.filename), self.index)


def normal_of(frames: list[Frame]) -> Floats:
    """The unit vector across a stack of frames, which must be alike in all but position."""
    axes = np.array([frame.axes for frame in frames])
    shapes = {frame.shape for frame in frames}
    drift = np.abs(axes - axes[0]).max() * max(frames[0].shape) / np.abs(axes[0]).max()
    if len(shapes) > 1 or drift > 0.1:
        raise CaseError(
            "has slices that differ in size, spacing or orientation. Export one axial series."
        )
    return frames[0].normal
