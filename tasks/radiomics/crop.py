"""From a scan and its mask to the few voxels that the features depend on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.alignment import MAX_BOX_VOXELS, Mask
from thyroflow.tasks.images.volume import Box, Floats, Volume
from thyroflow.tasks.radiomics.masked_voxels import MIN_VOXELS, MaskedVoxels
from thyroflow.tasks.radiomics.resampling import ResamplingGrid
from thyroflow.tasks.radiomics.wavelet import AFTER, BEFORE, surroundings

Normalise = bool | Literal["region"]

_NORMALISED_SD = 100


@dataclass(frozen=True)
class Crop:
    """A region with its surroundings, normalised and resampled. Everything is (z, y, x)."""

    region: MaskedVoxels
    block: Floats
    """The region's box with the wavelet's margins, which wrap at the image's border."""
    image_shape: tuple[int, ...]
    magnitude: float
    """The largest in the image, by which four filters scale."""
    spacing_mm: tuple[float, ...]


@dataclass(frozen=True)
class _Standard:
    mean: float
    sd: float

    def __call__(self, values: Floats) -> Floats:
        return (values - self.mean) * (1 / self.sd) * _NORMALISED_SD


def prepare(
    image: Volume, mask: Mask, resample_mm: tuple[float, ...], normalise: Normalise
) -> Crop:
    """`resample_mm` is (z, y, x). Errors are worded to follow the image's name."""
    standard = None
    if normalise == "region":
        standard = _standard([image.voxels(mask.box)[mask.inside]])
    elif normalise:
        standard = _standard(image.voxels())
    if any(resample_mm):
        return _resampled(image, mask, ResamplingGrid.around(mask, image, resample_mm), standard)

    voxels = image.voxels()
    block = surroundings(voxels, mask.box)
    margins = tuple(slice(part.start - BEFORE, part.stop + AFTER) for part in mask.box)
    block = _checked(block, mask, margins)
    ends = np.array([voxels.min(), voxels.max()], np.float64)
    if not np.isfinite(ends).all():
        finite = voxels[np.isfinite(voxels)]
        ends = np.array([finite.min(), finite.max()], np.float64)
    if standard:
        block, ends = standard(block), standard(ends)
    region = replace(MaskedVoxels.of(mask.inside), box=mask.box)
    return Crop(region, block, image.shape, float(np.abs(ends).max()), image.spacing_mm)


def _resampled(image: Volume, mask: Mask, grid: ResamplingGrid, standard: _Standard | None) -> Crop:
    if (size := math.prod(axis.count for axis in grid.axes)) > MAX_BOX_VOXELS:
        raise CaseError(
            f"would have {size:,} voxels around its mask after resampling and the limit is "
            f"{MAX_BOX_VOXELS:,}. Check its spacing, and resample_mm under [features]."
        )
    inside = grid.mask(mask)
    if (count := np.count_nonzero(inside)) < MIN_VOXELS:
        raise CaseError(
            f"has {count} voxels under its mask after resampling, and features need {MIN_VOXELS}. "
            "Check its spacing, or lower resample_mm under [features]."
        )
    stored = image.voxels(grid.source)
    source = _checked(np.array(stored, np.float64, order="C"), mask, grid.source)
    whole = not standard and (stored.dtype.kind != "f" or bool((source == np.rint(source)).all()))
    voxels = grid.image(standard(source) if standard else source)
    if whole:
        # PyRadiomics keeps an integer image's type, which cuts off the fraction. The values
        # decide here, so that the type in the file does not; the nudge keeps flat areas flat.
        voxels = np.trunc(voxels * (1 + 1e-10))
    region = MaskedVoxels.of(inside)
    block = surroundings(voxels, region.box)
    return Crop(region, block, voxels.shape, float(np.abs(voxels).max()), grid.spacing_mm)


def _standard(pieces: Iterable[NDArray[Any]]) -> _Standard:
    """Piece by piece, since a whole scan as float64 would take four times its memory."""
    count, total, squares = 0, 0.0, 0.0
    for piece in pieces:
        values = np.ascontiguousarray(piece, np.float64).ravel()
        if piece.dtype.kind == "f":
            values = values[np.isfinite(values)]
        count += len(values)
        total += float(values.sum())
        squares += float(np.einsum("i,i", values, values))
    scatter = squares - total * total / max(count, 1)
    # One grey level has no spread to divide by.
    sd = math.sqrt(scatter / (count - 1)) if scatter > 1e-12 * squares else _NORMALISED_SD
    return _Standard(total / max(count, 1), sd)


def _checked(block: Floats, mask: Mask, box: Box) -> Floats:
    """The voxels of `box`, if they are a scan's, with any far gaps filled from beside them."""
    least, most = block.min(), block.max()
    if least >= 0 and most in (1, 255) and ((block == 0) | (block == most)).all():
        raise CaseError(f"holds only 0 and {most:.0f}, like a mask. Give the scan itself.")
    if math.isfinite(least) and math.isfinite(most):
        return block

    from scipy import ndimage

    gaps, inside = ~np.isfinite(block), mask.within(box)
    if (gaps & ndimage.maximum_filter(inside, 2 * AFTER + 1, mode="constant")).any():
        where = "inside" if (gaps & inside).any() else f"within {AFTER} voxels of"
        raise CaseError(
            f"has padding, NaN or infinite values {where} its mask. Export the original scan, "
            "with the whole nodule in its field of view."
        )
    nearest = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
    filled: Floats = block[tuple(nearest)]
    return filled
