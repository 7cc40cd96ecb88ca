"""Grey levels, and the first-order features."""

import math

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel

Floats = NDArray[np.float64]


@kernel("i8(f8[::1], f8, f8, u4[::1], u2[::1], u2[::1], i8[::1], i8[::1])")
def discretise(
    values: Floats,
    low: float,
    width: float,
    cells: NDArray[np.uint32],
    ranks: NDArray[np.uint16],
    grid: NDArray[np.uint16],
    levels: NDArray[np.int64],
    voxels: NDArray[np.int64],
) -> int:
    """Bin `values` from `low`, and return how many grey levels occur.

    Levels count from 1, and a voxel's *rank* is its level's place among those that occur, from 1.
    Fills `ranks` by voxel and `grid` by cell, and `levels` and `voxels` (both zero on entry, and
    one longer than there are bins) by rank.
    """
    last = len(levels) - 2.0
    inverse = 1 / width
    for voxel in range(len(values)):
        value = values[voxel]
        # The product is only near the bin, so a value on an edge is settled against the edge.
        edge = np.floor((value - low) * inverse + 0.5)
        below = edge - 1 if value < low + edge * width else edge
        below = below if below > 0 else 0.0
        ranks[voxel] = np.int32(below if below < last else last) + 1
    for voxel in range(len(values)):
        voxels[ranks[voxel]] += 1
    rank_of = np.empty(len(levels), np.uint16)
    count = 0
    for level in range(1, len(levels)):
        if voxels[level]:
            count += 1
            rank_of[level], levels[count], voxels[count] = count, level, voxels[level]
    for voxel in range(len(values)):
        rank = rank_of[ranks[voxel]]
        ranks[voxel] = grid[cells[voxel]] = rank
    return count


@inner
def _quantile(ordered: Floats, share: float) -> float:
    place = (len(ordered) - 1) * share
    index = int(place)
    part = place - index
    below = ordered[index]
    above = ordered[index + 1] if part else below
    # From the nearer end, as NumPy does: the last bit decides which values count as robust.
    step = above - below
    return float(below + step * part if part < 0.5 else above - step * (1 - part))


@kernel("void(f8[::1], f8, f8, f8, i8[::1], f8[::1], f8[::1])", reorder=True)
def _moments(
    ordered: Floats,
    low: float,
    high: float,
    voxel_volume: float,
    voxels: NDArray[np.int64],
    bits: Floats,
    out: Floats,
) -> None:
    count = len(ordered)
    least, most = ordered[0], ordered[count - 1]
    total = energy = robust_total = robust_count = 0.0
    for index in range(count):
        value = ordered[index]
        robust = 1.0 if (value >= low) & (value <= high) else 0.0
        total += value
        energy += value * value
        robust_total += robust * value
        robust_count += robust
    mean = total / count if most > least else least
    robust_mean = robust_total / robust_count if high > low else low
    first = second = third = fourth = robust_first = 0.0
    for index in range(count):
        value = ordered[index]
        away = value - mean
        first += abs(away)
        second += away * away
        third += away * away * away
        fourth += away * away * away * away
        robust_first += abs(value - robust_mean) if (value >= low) & (value <= high) else 0.0
    entropy, squares = bits[count], 0.0
    for rank in range(1, len(voxels)):
        entropy -= bits[voxels[rank]]
        squares += voxels[rank] * voxels[rank]
    variance = second / count
    out[2] = energy
    out[3] = entropy / count
    out[5] = fourth / count / (variance * variance) if variance else 0.0
    out[6] = most
    out[7] = first / count
    out[8] = mean
    out[10] = least
    out[11] = most - least
    out[12] = robust_first / robust_count
    out[13] = math.sqrt(energy / count)
    out[14] = third / count / (variance * math.sqrt(variance)) if variance else 0.0
    out[15] = energy * voxel_volume
    out[16] = squares / count / count
    out[17] = variance


@kernel("void(f8[::1], f8[::1])")
def _quantiles(ordered: Floats, out: Floats) -> None:
    out[0] = _quantile(ordered, 0.1)
    out[1] = _quantile(ordered, 0.9)
    out[4] = _quantile(ordered, 0.75) - _quantile(ordered, 0.25)
    out[9] = _quantile(ordered, 0.5)


def first_order(
    ordered: Floats, voxel_volume: float, voxels: NDArray[np.int64], bits: Floats, out: Floats
) -> None:
    """Write the features of the sorted values in the order of `names.FIRST_ORDER`."""
    _quantiles(ordered, out)
    _moments(ordered, out[0], out[1], voxel_volume, voxels, bits, out)
