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
    if fields.keys() & {"segment0_id", "segment0_labelvalue"}:
        layer, label = _slicer_segment(fields, label, len(layers))
        return _labelled(layers[layer], image, label)
    if len(layers) > 1:
        raise CaseError("has several layers with no labels. Save it again as a label map.")
    return _labelled(layers[0], image, label)


def _slicer_segment(fields: Mapping[str, str], label: Label, layers: int) -> tuple[int, int | None]:
    """The layer and the value of a segment in a 3D Slicer `.seg.nrrd` file.

    Until version 4.11 it stated neither, and gave each segment the next layer.
    """
    keys = (f"segment{number}_" for number in count())
    segments = list(takewhile(lambda key: fields.keys() & {f"{key}id", f"{key}labelvalue"}, keys))
    try:
        values = [int(fields.get(f"{key}labelvalue", 0)) for key in segments]
        names = [fields.get(f"{key}name", "") for key in segments]
        at = choose([(value or at + 1, names[at]) for at, value in enumerate(values)], label)
        layer = int(fields.get(f"{segments[at]}layer", 0 if values[at] else at))
        return range(layers)[layer], values[at] or None
    except (ValueError, IndexError):
        raise CaseError("has a damaged list of segments. Save it again.") from None


def _check_geometry(mask: Volume, image: Volume) -> None:
    """A program that saves an array alone gives it a spacing of 1, or a corner at the origin."""
    if sorted(mask.shape) != sorted(image.shape):
        return
    corners = mask.corners()
    apart = np.abs(image.index_of(corners) - image.index_of(image.corners())).max() > 0.5
    unit = np.allclose(mask.spacing_mm, 1) and not np.allclose(image.spacing_mm, 1, atol=1e-3)
    if apart and (unit or np.abs(corners).max(axis=1).min() < 1e-3):
        raise CaseError(
            "has the image's size but not its spacing or position, so it lost its geometry when "
            "it was saved. Save it again with the image's affine, or its origin, spacing and "
            "direction."
        )


def _labelled(volume: Volume, image: Volume, label: Label) -> Mask:
    _check_geometry(volume, image)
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
