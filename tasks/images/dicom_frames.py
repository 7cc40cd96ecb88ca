"""DICOM files as frames in patient space, whether a file holds one frame or many."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.pixels import utils
from pydicom.uid import ImplicitVRLittleEndian

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import dicom_jpeg
from thyroflow.tasks.images.volume import Floats

# pydicom logs its warnings too, with the file's path.
logging.getLogger("pydicom").propagate = False
dicom_jpeg.register()

pixel_array = utils.pixel_array
"""Import it from here, so that every decoder is registered."""


@contextmanager
def parsing(problem: str = "is damaged or cut short. Export it again.") -> Iterator[None]:
    """pydicom parses lazily and raises almost any type; its warnings quote the file's values."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (CaseError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise CaseError(problem) from None


def read_header(path: Path) -> Dataset:
    """Long values, pixels among them, stay on disk until they are used."""
    dataset = pydicom.dcmread(path, defer_size=2**14, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


@dataclass(frozen=True)
class Frame:
    dataset: Dataset
    index: int
    position: Floats
    """The centre of the first pixel."""
    axes: Floats
    """The steps from a pixel to the next one down and to the next one across."""

    @classmethod
    def all_in(cls, dataset: Dataset) -> list["Frame"]:
        frames = []
        for index in range(len(dataset.get("PerFrameFunctionalGroupsSequence") or [None])):
            position = _group(dataset, index, "PlanePositionSequence").ImagePositionPatient
            cosines = _group(dataset, index, "PlaneOrientationSequence").ImageOrientationPatient
            spacing = _group(dataset, index, "PixelMeasuresSequence").get("PixelSpacing")
            if not spacing:
                raise CaseError("has no pixel spacing. Export the original series.")
            unit = np.array(list(cosines), float).reshape(2, 3)[::-1]
            unit /= np.sqrt((unit * unit).sum(axis=1, keepdims=True))
            axes = unit * np.array(list(spacing), float).reshape(2, 1)
            frames.append(cls(dataset, index, np.array(list(position), float).reshape(3), axes))
        return frames

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.dataset.Rows), int(self.dataset.Columns)

    def group(self, name: str) -> Dataset:
        """Where this frame's attributes of a functional group are."""
        return _group(self.dataset, self.index, name)

    def pixels(self) -> NDArray[Any]:
        return pixel_array(self.dataset, index=self.index, raw=True)


def _group(dataset: Dataset, index: int, name: str) -> Dataset:
    if "PerFrameFunctionalGroupsSequence" in dataset:
        shared = dataset.get("SharedFunctionalGroupsSequence") or []
        for groups in (dataset.PerFrameFunctionalGroupsSequence[index], *shared):
            if groups.get(name):
                found: Dataset = groups[name][0]
                return found
    return dataset


def normal_of(frames: list[Frame]) -> Floats:
    """The unit vector across a stack of frames, which must be alike in all but position."""
    axes = np.array([frame.axes for frame in frames])
    shapes = {frame.shape for frame in frames}
    drift = np.abs(axes - axes[0]).max() * max(frames[0].shape) / np.abs(axes[0]).max()
    if len(shapes) > 1 or drift > 0.1:
        raise CaseError(
            "has slices that differ in size, spacing or orientation. Export one axial series."
        )
    normal: Floats = np.cross(axes[0, 1], axes[0, 0])
    return normal / np.linalg.norm(normal)
