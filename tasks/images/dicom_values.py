"""DICOM headers, and their values as checked numbers and text: pydicom hands on any type."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.uid import ImplicitVRLittleEndian

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import BoundedFile
from thyroflow.tasks.images.volume import Floats

# pydicom logs its warnings too, with the file's path.
logging.getLogger("pydicom").propagate = False

DAMAGED = "is damaged or cut short. Export it again."
_LARGEST = 1e12


def read_header(path: Path) -> Dataset:
    """Long values, pixels among them, stay on disk until they are used."""
    with BoundedFile(path) as file:
        dataset = pydicom.dcmread(file, defer_size=2**14, force=True)
    dataset.fileobj_type = BoundedFile
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def numbers(dataset: Dataset, keyword: str, count: int | None = None) -> Floats:
    """Without `count`, there may be any number of them, or none."""
    try:
        found = np.array([float(value) for value in _values(dataset.get(keyword))])
    except (TypeError, ValueError):
        found = np.array([np.nan])
    if count not in (None, len(found)) or not (np.abs(found) < _LARGEST).all():
        raise CaseError(f"has no usable {keyword}. Export it again.")
    return found


def number(dataset: Dataset, keyword: str, default: float | None = None) -> float:
    """Without `default`, it must be there."""
    found = numbers(dataset, keyword, 1 if default is None else None)
    return float(found[0] if len(found) else default or 0)


def whole(dataset: Dataset, keyword: str, default: int | None = None) -> int:
    return int(number(dataset, keyword, default))


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(map(str, _values(dataset.get(keyword)))).strip()


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    found = dataset.get(keyword)
    return list(found) if isinstance(found, Sequence) else []


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    """An empty one if there is none."""
    found = dataset.get(keyword)
    return found[0] if isinstance(found, Sequence) and found else Dataset()


def functional_group(dataset: Dataset, index: int, name: str) -> Dataset:
    """Where a frame's attributes of one group are. A file of one frame has them at its top."""
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    groups = [own[index]] if isinstance(own, Sequence) and index < len(own) else []
    for each in (*groups, *items(dataset, "SharedFunctionalGroupsSequence")):
        if found := first_item(each, name):
            return found
    return dataset


def _values(value: Any) -> list[Any]:
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]
