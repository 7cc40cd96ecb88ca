"""Flat pictures and their masks that were saved as NIfTI, NRRD or MetaImage."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import itk_formats, nifti
from thyroflow.tasks.images.decoding import about


def is_volume(path: Path) -> bool:
    return itk_formats.is_itk_format(path) or nifti.is_nifti(path)


def read_planes(path: Path) -> tuple[NDArray[Any], tuple[float, float]]:
    """(plane, y, x, sample), and a pixel's (y, x) size in mm, which is 1 if none is stated."""
    with about(path):
        if itk_formats.is_itk_format(path):
            import SimpleITK

            image = itk_formats.read_image(path, dimensions=(2, 3))
            shape = -1, image.GetHeight(), image.GetWidth(), image.GetNumberOfComponentsPerPixel()
            planes = SimpleITK.GetArrayFromImage(image).reshape(shape)
            axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
        else:
            voxels, affine = nifti.load(path)
            planes, axes = voxels[()][..., None], np.eye(2) if affine is None else affine
        width, height = np.hypot.reduce(axes[:, :2], axis=0).tolist()
        upright = np.diag([width, height])
        if not (min(width, height) > 0 and np.allclose(axes[:2, :2], upright, 0, 1e-3 * width)):
            raise CaseError(
                "is stored turned or flipped, and a picture has no axes to align it by. "
                "Save it as a PNG."
            )
    # NIfTI holds no more than float32, and every format has to give the same features.
    return planes, (float(f"{height:.6g}"), float(f"{width:.6g}"))
