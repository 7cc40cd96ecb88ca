"""The grey-level co-occurrence matrix and its features, with a direction in each lane.

The matrix is symmetric and mostly empty, so it is kept as the occupied entries of its lower
triangle: row `i` has the entries `starts[i]` to `starts[i + 1]`, entry `e` lies in column
`columns[e]`, and row `e` of the table `counts` says how many pairs have those two ranks. A pair
counts in both orders, so an entry on the diagonal stands for twice its count.
"""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel
from thyroflow.tasks.radiomics.kernels.lanes import (
    WIDTH,
    add,
    any_positive,
    each,
    exp,
    if_positive,
    larger,
    load,
    look_up,
    sqrt,
    store,
)

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]


@kernel("void(u2[::1], u4[::1], u4[::1], i4[::1], u4[::1], u2[::1])")
def count_pairs(
    grid: NDArray[np.uint16],
    cells: Indices,
    steps: Indices,
    counts: NDArray[np.int32],
    starts: Indices,
    columns: NDArray[np.uint16],
) -> None:
    """Fill the matrix. `counts` is zero on entry, with a row for the whole triangle from rank 0."""
    for voxel in range(len(cells)):
        cell = cells[voxel]
        own = np.int64(grid[cell])
        for direction in range(len(steps)):
            other = np.int64(grid[cell - steps[direction]])
            high = own if own > other else other
            entry = (high * (high + 1) >> 1) + own + other - high
            counts[np.uint64(entry * WIDTH + direction)] += 1
    kept = 0
    for row in range(1, len(starts) - 1):
        starts[row] = kept
        # Column 0 has taken the pairs that leave the region.
        for column in range(1, row + 1):
            pairs = load(counts, (row * (row + 1) >> 1) + column)
            store(counts, kept, pairs)
            columns[np.uint64(kept)] = column
            kept += any_positive(pairs)
        starts[row + 1] = kept


@kernel("void(i4[::1], u4[::1], u2[::1], i8[::1], f8[::1], f8[::1], f8[::1], f8[::1])")
def features(
    counts: NDArray[np.int32],
    starts: Indices,
    columns: NDArray[np.uint16],
    levels: NDArray[np.int64],
    bits: Floats,
    margin: Floats,
    spread: Floats,
    out: Floats,
) -> None:
    """Write a row of `out` for each of `names.GLCM` but MCC, and the row sums into `margin`.

    `margin` has a row per rank and `spread` three per grey level; both are zero on entry.
    """
    top = levels[len(levels) - 1]
    sums = top  # `spread` counts pairs by their difference, and from this row on by their sum.
    pairs = squares = joint_bits = peak = each(0.0)
    for row in range(1, len(levels)):
        level = levels[row]
        in_row = each(0.0)
        for entry in range(starts[row], starts[row + 1]):
            column, count = columns[entry], load(counts, entry)
            in_row += count
            add(margin, column, count)
            add(spread, level - levels[column], count)
            add(spread, sums + level + levels[column], count)
            cell, copies = (count + count, 1.0) if column == row else (count, 2.0)
            squares += copies * cell * cell
            joint_bits += copies * look_up(bits, cell)
            peak = larger(peak, cell)
        add(margin, row, in_row)
        pairs += in_row
    total = pairs + pairs

    mean = margin_bits = each(0.0)
    for row in range(1, len(levels)):
        mean += levels[row] * load(margin, row)
        margin_bits += look_up(bits, load(margin, row))
    mean /= total

    tendency = shade = prominence = sum_bits = each(0.0)
    for both in range(2, 2 * top + 1):
        count = load(spread, sums + both)
        if any_positive(count):
            away = both - 2 * mean
            tendency += count * away * away
            shade += count * away * away * away
            prominence += count * away * away * away * away
            sum_bits += look_up(bits, count)
    tendency /= pairs

    gap_mean = contrast = gap_bits = inverse = moment = inverse_n = moment_n = variance = each(0.0)
    for gap in range(top):
        count = load(spread, gap)
        if any_positive(count):
            gap_mean += count * gap
            contrast += count * (gap * gap)
            gap_bits += look_up(bits, count)
            inverse += count * (1 / (1 + gap))
            moment += count * (1 / (1 + gap * gap))
            inverse_n += count * (top / (top + gap))
            moment_n += count * (top * top / (top * top + gap * gap))
            variance += count * (1 / (gap * gap) if gap else 0.0)
    gap_mean /= pairs
    contrast /= pairs

    # The variances of the sum and of the difference give those of the matrix itself.
    covariance, sum_squares = (tendency - contrast) / 4, (tendency + contrast) / 4
    joint_entropy = (look_up(bits, total) - joint_bits) / total
    entropy = (look_up(bits, total) - margin_bits) / total
    information = 2 * entropy - joint_entropy
    # A square root follows, which would magnify the rounding error of a true zero.
    information = if_positive(information - 1e-13, information, 0.0)
    store(out, 0, covariance + mean * mean)
    store(out, 1, prominence / pairs)
    store(out, 2, shade / pairs)
    store(out, 3, tendency)
    store(out, 4, contrast)
    store(out, 5, if_positive(sum_squares, covariance / sum_squares, 1.0))
    store(out, 6, gap_mean)
    store(out, 7, (look_up(bits, pairs) - gap_bits) / pairs)
    store(out, 8, larger(contrast - gap_mean * gap_mean, 0.0))
    store(out, 9, inverse / pairs)
    store(out, 10, moment / pairs)
    store(out, 11, moment_n / pairs)
    store(out, 12, inverse_n / pairs)
    store(out, 13, if_positive(entropy, (0 - information) / entropy, 0.0))
    store(out, 14, sqrt(1 - exp(-2 * information)))
    store(out, 15, variance / pairs)
    store(out, 16, mean)
    store(out, 17, squares / (total * total))
    store(out, 18, joint_entropy)
    store(out, 20, peak / total)
    store(out, 21, 2 * mean)
    store(out, 22, (look_up(bits, pairs) - sum_bits) / pairs)
    store(out, 23, sum_squares)
