"""Opens a CT scan in whichever format it comes.

A reader's `CaseError` says what is wrong without a subject, for `decoding.about` to add.
"""

from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import itk_formats, nifti
from thyroflow.tasks.images.dicom_files import is_dicom
from thyroflow.tasks.images.volume import Volume


def companions(path: Path) -> list[Path]:
    """The other file that is read with `path`, where header and voxels are stored apart.

    It is named even where it is absent, as it is before it arrives or is downloaded.
    """
    if itk_formats.is_itk_format(path) and path.is_file():
        other = itk_formats.data_file(path, itk_formats.header_fields(path))
    else:
        other = nifti.other_half(path)
    return [other] if other else []


def is_series(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and is_dicom(path))


def read_scan(
    path: Path,
    series: str | None = None,
    series_column: str = "series",
    modality: str | None = None,
) -> Volume:
    """With `modality`, a DICOM series must be of that kind."""
    if is_series(path):
        from thyroflow.tasks.images.dicom_series import read_series

        return read_series(path, series, series_column, modality)
    if not itk_formats.is_itk_format(path):
        return nifti.read_nifti(path)
    first, *others = itk_formats.read_layers(path)
    if others:
        raise CaseError("is a segmentation. Are image and mask swapped?")
    return first
