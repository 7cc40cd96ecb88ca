"""One phase of a case: its scan, and the masks drawn on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Inputs, Overlay
from thyroflow.tasks.images.alignment import Mask
from thyroflow.tasks.images.decoding import about
from thyroflow.tasks.images.masks import read_mask
from thyroflow.tasks.images.scans import read_scan
from thyroflow.tasks.images.volume import Volume
from thyroflow.tasks.radiomics.masked_voxels import MAX_VOXELS, MIN_VOXELS
from thyroflow.tasks.radiomics.options import RadiomicsOptions

_FIELD_MM = 100
_SOFT_TISSUE_HU = (-160.0, 300.0)


@dataclass(frozen=True)
class Phase:
    options: RadiomicsOptions
    files: Mapping[str, Path]
    image_column: str
    image: Volume

    @classmethod
    def read(cls, options: RadiomicsOptions, inputs: Inputs, prefix: str) -> Self:
        column, series = f"{prefix}image", f"{prefix}series"
        with about(inputs.files[column], column):
            image = read_scan(
                inputs.files[column], inputs.texts.get(series), series, options.modality
            )
        return cls(options, inputs.files, column, image)

    def check_patient(self, other: Self) -> None:
        if self.image.identity.is_other_patient(other.image.identity):
            raise CaseError(
                f"column {self.image_column}: {self.files[self.image_column].name} has another "
                f"PatientID than column {other.image_column}. Give one patient's phases in a row."
            )

    def mask(self, column: str) -> Mask:
        with about(self.files[column], column):
            mask = read_mask(self.files[column], self.image, self.options.label)
            if self.options.region == "largest-slice":
                mask = mask.largest_slice()
            count = np.count_nonzero(mask.inside)
            if not MIN_VOXELS <= count <= MAX_VOXELS:
                raise CaseError(
                    f"has a region of {count:,} {'voxel' if count == 1 else 'voxels'}, and "
                    f"features need from {MIN_VOXELS} to {MAX_VOXELS:,}. "
                    "Check that it covers the nodule, and only that."
                )
        return mask

    def measure(self, mask: Mask) -> list[float]:
        """The features in the order of `names.volume_names`."""
        # These load the kernels, which drawing a mask has no need of.
        from thyroflow.tasks.radiomics import crop, filters, shape, texture

        options = self.options
        with about(self.files[self.image_column], self.image_column):
            near = crop.prepare(self.image, mask, options.resample_mm[::-1], options.normalise)
            images = filters.filtered(near, options.filters)
            bins = texture.Bins(options.bin_width, options.bin_count)
            rows = texture.measure(near.region, images, bins, math.prod(near.spacing_mm))
        return [*shape.shape_features(near.region.inside, near.spacing_mm), *rows.ravel().tolist()]

    def draw(self, column: str) -> Overlay:
        """A mask's largest axial slice, with enough around it to tell where it lies."""
        from thyroflow.tasks.images.overlay import outlined

        mask = self.mask(column).largest_slice()
        _, down_mm, across_mm = self.image.spacing_mm
        _, rows, columns = mask.inside.shape
        field_mm = max(_FIELD_MM, 1.5 * rows * down_mm, 1.5 * columns * across_mm)
        box = [mask.box[0]]
        for part, size, mm in zip(
            mask.box[1:], self.image.shape[1:], (down_mm, across_mm), strict=True
        ):
            middle, half = (part.start + part.stop) // 2, math.ceil(field_mm / mm / 2) + 1
            box.append(slice(max(0, middle - half), min(size, middle + half)))
        with about(self.files[self.image_column], self.image_column):
            picture = np.nan_to_num(self.image.voxels(tuple(box))[0].astype(np.float32))
        inside = mask.within(tuple(box))[0]
        window = _SOFT_TISSUE_HU
        if not window[0] < np.median(picture[inside]) < window[1]:
            low, high = np.percentile(picture, [1, 99.5]).tolist()
            window = low, max(high, low + 1)
        caption = f"{column}, slice {box[0].start + 1} of {self.image.shape[0]} from the feet"
        return outlined(caption, picture, [inside], window=window, aspect=down_mm / across_mm)
