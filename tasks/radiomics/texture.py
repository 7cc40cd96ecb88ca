"""The 93 first-order and texture features of a region, in two or three dimensions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.volume import Floats
from thyroflow.tasks.radiomics import names
from thyroflow.tasks.radiomics.kernels import glcm, intensity, mcc, ngtdm, sizes
from thyroflow.tasks.radiomics.kernels.lanes import WIDTH, table
from thyroflow.tasks.radiomics.masked_voxels import BRIDGES, MaskedVoxels
from thyroflow.tasks.radiomics.options import MAX_LEVELS

_MCC = names.GLCM.index("MCC")
_LINES = [list(family.values()) for family in (names.GLDM, names.GLRLM, names.GLSZM)]


@dataclass(frozen=True)
class Bins:
    """Grey levels of one `width`, with edges at its multiples, or else `count` equal ones."""

    width: float = 25.0
    count: int | None = None

    def over(self, least: float, most: float) -> tuple[float, float, int]:
        """The lowest edge, the width and the number of the bins for this range of values."""
        if not math.isfinite(most - least):
            raise CaseError("has NaN or infinite values inside its mask.")
        if self.count and most > least:
            return least, (most - least) / self.count, self.count
        if self.count:
            return least - 0.5, 1 / self.count, self.count
        low = least - least % self.width
        needed = (most - low) // self.width + 1
        if needed > MAX_LEVELS:
            raise CaseError(
                f"has values from {least:.6g} to {most:.6g}, filtered or not, which need "
                f"{needed:,.0f} grey levels of width {self.width:g}, and the limit is "
                f"{MAX_LEVELS:,}. Check its units, or set bin_count or a larger bin_width "
                "under [features]."
            )
        # One spare, for a largest value that rounding puts on the last edge.
        return low, self.width, int(needed) + 1


def measure(
    region: MaskedVoxels, images: Iterable[Floats], bins: Bins, voxel_volume: float
) -> Floats:
    """(images, `names.NAMES`), from each image's values at the region's voxels."""
    executor = _Workspace(region)
    first, pairs, sized, tones = map(
        np.array,
        zip(*(executor.measure(values, bins, voxel_volume) for values in images), strict=True),
    )
    pairs = pairs.reshape(len(first), -1, WIDTH)
    sized = sized.reshape(len(first), -1, WIDTH)
    found = np.hstack(
        [
            first,
            _mean(pairs, region.paired),
            sized[:, _LINES[0], sizes.DEPENDENCES],
            _mean(sized[:, _LINES[1]], region.aligned),
            sized[:, _LINES[2], sizes.ZONES],
            tones,
        ]
    )
    return np.where(np.isfinite(found), found, np.nan)


def _mean(lanes: Floats, directions: NDArray[np.intp]) -> Floats:
    if not len(directions):
        return np.full(lanes.shape[:2], np.nan)
    mean: Floats = lanes[:, :, directions].sum(axis=2) / len(directions)
    return mean


@cache
def _bits(power: int) -> Floats:
    """n·log₂n, of which entropies are made, for every n under 2**power."""
    counts = np.arange(2.0**power)
    bits: Floats = counts * np.log2(np.maximum(counts, 1))
    return bits


class _Workspace:
    """The kernels' working memory for one region, shared by its images."""

    def __init__(self, region: MaskedVoxels) -> None:
        self.region = region
        voxels, cells = len(region.cells), region.cell_count
        self.bits = _bits((2 * voxels).bit_length())
        self.ranks = np.ones(voxels, np.uint16)
        self.grid = np.zeros(cells, np.uint16)
        self.tridiagonal = np.empty(2 * mcc.MAX_STEPS * WIDTH)
        self.sized, self.by_size = table(voxels + 1, np.int32), table(voxels + 1, np.int32)
        self.matches = np.empty((2, cells), np.uint16)
        self.joining = np.zeros((4, cells + 1), np.uint32)
        self.summing = np.zeros((3, cells), np.int32)
        self.sums = np.empty(voxels)
        self.neighbours = self._neighbour_sums(np.arange(2)).copy()
        self.flat: dict[int, tuple[Floats, Floats, Floats]] = {}

    def measure(self, values: Floats, bins: Bins, voxel_volume: float) -> tuple[Floats, ...]:
        ordered = np.sort(values)
        low, width, count = bins.over(float(ordered[0]), float(ordered[-1]))
        levels, voxels = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
        end = 1 + intensity.discretise(
            values, low, width, self.region.cells, self.ranks, self.grid, levels, voxels
        )
        levels, voxels = levels[:end], voxels[:end]
        first = np.empty(len(names.FIRST_ORDER))
        intensity.first_order(ordered, voxel_volume, voxels, self.bits, first)
        if end > 2:
            return first, *self._texture(levels, voxels)
        # Several filters usually leave one grey level, and then have the same texture.
        if levels[1] not in self.flat:
            self.flat[levels[1]] = self._texture(levels, voxels)
        return first, *self.flat[levels[1]]

    def _texture(
        self, levels: NDArray[np.int64], voxels: NDArray[np.int64]
    ) -> tuple[Floats, Floats, Floats]:
        region = self.region
        matches, cells, steps = self.matches, region.cells, region.steps
        sizes.match(self.grid, steps, matches)
        sizes.count_runs(matches, cells, steps, self.ranks, voxels, self.sized, self.joining)
        sizes.count_zones(matches, cells, steps, BRIDGES, self.sized, self.joining)
        sized = np.empty(len(names.SIZES) * WIDTH)
        sizes.features(self.sized, levels, voxels, self.bits, self.by_size, sized)
        tones = np.empty(len(names.NGTDM))
        sums = self._neighbour_sums(levels)
        ngtdm.features(self.ranks, levels, voxels, sums, self.neighbours, tones)
        return self._co_occurrence(levels), sized, tones

    def _co_occurrence(self, levels: NDArray[np.int64]) -> Floats:
        size = len(levels)
        triangle = size * (size + 1) // 2
        matrix = (
            table(triangle, np.int32),
            np.empty(size + 1, np.uint32),
            np.empty(triangle, np.uint16),
        )
        glcm.count_pairs(self.grid, self.region.cells, self.region.steps, *matrix)
        room = table(size + max(4 * size, 3 * int(levels[-1]) + 1), np.float64)
        margin, work = room[: size * WIDTH], room[size * WIDTH :]
        # MCC stays 1 for a region of one grey level, by PyRadiomics' convention.
        out = np.ones(len(names.GLCM) * WIDTH)
        glcm.features(*matrix, levels, self.bits, margin, work, out)
        if size > 2:
            mcc.maximal_correlation(*matrix, margin, work, self.tridiagonal, out, _MCC)
        return out

    def _neighbour_sums(self, levels: NDArray[np.int64]) -> Floats:
        cells, strides = self.region.cells, self.region.strides
        ngtdm.neighbour_sums(self.ranks, cells, levels, strides, self.summing, self.sums)
        return self.sums
