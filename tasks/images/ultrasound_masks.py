"""Masks drawn on an ultrasound picture."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import annotations
from thyroflow.tasks.images.decoding import about
from thyroflow.tasks.images.labels import Label
from thyroflow.tasks.images.picture_volumes import is_volume, read_planes
from thyroflow.tasks.images.pictures import read_labels
from thyroflow.tasks.images.ultrasound import Scan

_MAX_LABELS = 8


def read_outline(path: Path, scan: Scan, label: Label = None) -> annotations.Drawn:
    """A mask as `read_mask` gives it, or the corners of a box."""
    if path.suffix.lower() not in annotations.SUFFIXES:
        return _checked(path, _read_painted(path, scan, label), label)
    with about(path):
        drawn = annotations.read_annotation(path, scan, label)
    return drawn if isinstance(drawn, tuple) else _checked(path, drawn, None)


def read_mask(path: Path, scan: Scan, label: Label = None) -> NDArray[np.bool_]:
    """(y, x), as large as the scan and not empty."""
    drawn = read_outline(path, scan, label)
    if isinstance(drawn, tuple):
        raise CaseError(f"{path.name} has only a box. Draw the region's outline.")
    return drawn


def _read_painted(path: Path, scan: Scan, label: Label) -> NDArray[np.bool_]:
    values = _read_slice(path) if is_volume(path) else read_labels(path)
    _check_size(path, values.shape, scan)
    values = np.nan_to_num(values)
    # Pixels have no names, so a name is for the cohort's other masks.
    if isinstance(label, str):
        label = int(label) if label.isdecimal() else None
    return _only_label(path.name, values) if label is None else _label(path.name, values, label)


def _checked(path: Path, mask: NDArray[np.bool_], label: Label) -> NDArray[np.bool_]:
    if not mask.any():
        lack = "is empty" if label is None else f"has no label {label}"
        raise CaseError(f"{path.name} {lack}. Draw the region on it.")
    if mask[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        raise CaseError(
            f"{path.name} marks all four corners of the picture, so it seems to be inverted. "
            "Save the region as white on black."
        )
    return mask


def _check_size(path: Path, shape: tuple[int, ...], scan: Scan) -> None:
    if shape != scan.shape:
        raise CaseError(
            f"{path.name} is {' × '.join(map(str, shape[::-1]))} pixels, and {scan.name} is "
            f"{scan.shape[1]} × {scan.shape[0]}. Save the mask at the size of its image."
        )


def _read_slice(path: Path) -> NDArray[Any]:
    """ITK-SNAP and 3D Slicer save a picture's mask as a volume of one slice."""
    planes, _ = read_planes(path)
    if planes.shape[3] > 1:
        raise CaseError(f"{path.name} is stored in layers or in colour. Save the mask as a PNG.")
    return planes[0, ..., 0] if len(planes) == 1 else planes[..., 0]


def _label(name: str, values: NDArray[Any], label: int) -> NDArray[np.bool_]:
    shades = np.unique(values[values != 0])
    if len(shades) > _MAX_LABELS and len(np.setdiff1d(shades, _flat(values))) > _MAX_LABELS:
        raise CaseError(
            f"{name} is a JPEG or has been smoothed, so label {label} has no clear edge. Save "
            "it as a PNG without smoothing, or remove label under [features] if it has one region."
        )
    mask: NDArray[np.bool_] = values == label
    return mask


def _only_label(name: str, values: NDArray[Any]) -> NDArray[np.bool_]:
    marked: NDArray[np.bool_] = values != 0
    found = values[marked]
    if not found.size or found.min() == found.max():
        return marked
    labels = np.unique(found)
    if len(labels) <= _MAX_LABELS:
        listed = ", ".join(f"{label:.10g}" for label in labels)
        raise CaseError(
            f"{name} has labels {listed}. Save one region per file, or for the nodule's mask "
            "set label under [features]."
        )
    # JPEG and smoothing leave many shades, but only in a thin line along the edge.
    top = float(labels[-1])
    mask: NDArray[np.bool_] = values > top / 2
    unsure = (values > top / 4) & (values < 3 * top / 4)
    edge = np.count_nonzero(np.diff(mask, axis=0)) + np.count_nonzero(np.diff(mask, axis=1))
    if np.count_nonzero(unsure) > min(2 * edge, np.count_nonzero(mask) / 2):
        raise CaseError(
            f"{name} has {len(labels)} shades, so it is a picture and not a mask. "
            "Check that the image and mask columns are not swapped."
        )
    flat = _flat(values)
    level = flat.max(initial=0) or top
    if np.count_nonzero((flat > level / 8) & (flat < level * 0.875)) > edge / 4:
        raise CaseError(
            f"{name} has regions of several shades. Save one region per file, or for the "
            "nodule's mask save a PNG and set label under [features]."
        )
    return mask


def _flat(values: NDArray[Any]) -> NDArray[Any]:
    """The values of the pixels that equal their four neighbours, as none on a soft edge does."""
    inner = values[1:-1, 1:-1]
    sides = values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]
    flat: NDArray[Any] = inner[np.all([side == inner for side in sides], axis=0)]
    return flat
