"""Opens a CT mask in whichever format it comes, and lays it on its image."""

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import itk_formats, nifti
from thyroflow.tasks.images.alignment import EMPTY, Mask, align
from thyroflow.tasks.images.dicom_files import is_dicom
from thyroflow.tasks.images.labels import Label, choose
from thyroflow.tasks.images.volume import Volume, bounding_box

_MAX_LABELS = 200


def read_mask(path: Path, image: Volume, label: Label = None) -> Mask:
    if path.is_dir() or is_dicom(path):
        from thyroflow.tasks.images.dicom_masks import read_dicom_mask

        return read_dicom_mask(path, image, label)
    if not itk_formats.is_itk_format(path):
        return _labelled(nifti.read_nifti(path), image, label)
    layers, fields = itk_formats.read_layers(path), itk_formats.header_fields(path)
    if "segment0_labelvalue" in fields:
        layer, label = _slicer_segment(fields, label, len(layers))
        return _labelled(layers[layer], image, label)
    if len(layers) > 1:
        raise CaseError("has several layers with no labels. Save it again as a label map.")
    return _labelled(layers[0], image, label)


def _slicer_segment(fields: Mapping[str, str], label: Label, layers: int) -> tuple[int, int]:
    """The layer and the value of a segment in a 3D Slicer `.seg.nrrd` file."""
    keys = (f"segment{number}_" for number in count())
    segments = list(takewhile(lambda key: f"{key}labelvalue" in fields, keys))
    try:
        named = [
            (int(fields[f"{key}labelvalue"]), fields.get(f"{key}name", "")) for key in segments
        ]
        chosen = choose(named, label)
        return range(layers)[int(fields.get(f"{segments[chosen]}layer", 0))], named[chosen][0]
    except (ValueError, IndexError):
        raise CaseError("has a damaged list of segments. Save it again.") from None


def _labelled(volume: Volume, image: Volume, label: Label) -> Mask:
    voxels = volume.voxels()
    box = bounding_box(voxels)
    if box is None:
        raise CaseError(EMPTY)
    voxels = voxels[box]
    if voxels.dtype.kind == "f":
        # Scaled NIfTI masks hold values such as 0.99999994.
        whole = np.rint(voxels)
        if not (np.isfinite(whole).all() and np.abs(voxels - whole).max() < 1e-3):
            raise CaseError(
                "holds values that are not whole numbers. Are image and mask swapped? "
                "If it is a probability map, threshold it."
            )
        voxels = whole
    values = _values(voxels)
    value = values[choose([(value, "") for value in values], label)]
    origin = volume.origin + [part.start for part in box] @ volume.axes
    return align(voxels == value, origin, volume.axes, image)


def _values(voxels: NDArray[Any]) -> list[int]:
    least, most = int(voxels.min()), int(voxels.max())
    if least >= 0:
        if np.count_nonzero(voxels == most) == np.count_nonzero(voxels):
            return [most] if most else []
        values = [int(value) for value in np.unique(voxels) if value]
        if len(values) <= _MAX_LABELS:
            return values
    raise CaseError(
        f"holds values from {least} to {most}, like a scan. Are image and mask swapped?"
    )
