"""The run length, size zone and dependence matrices, and the features that they share.

Each counts things by grey level and size, and none of those things is larger than its level has
voxels. So one table with a row per voxel holds them all: size `s` of rank `r` is row
`first + s`, where `first` counts the voxels of lower ranks.
Runs take a lane per direction; zones and dependences take one each.
"""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel
from thyroflow.tasks.radiomics.kernels.lanes import (
    WIDTH,
    any_positive,
    each,
    larger,
    load,
    look_up,
    lowest_bit,
    store,
)

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Shorts = NDArray[np.uint16]

ZONES, DEPENDENCES = 13, 14


@kernel("void(u2[::1], u4[::1], u2[:, ::1])")
def match(grid: Shorts, steps: Indices, by_cell: Shorts) -> None:
    """Compare each cell with its neighbours, many cells to an instruction.

    Bit d of row 0 says that it equals the one before it in direction d; row 1 is its dependence.
    """
    equal, dependence = by_cell[0], by_cell[1]
    for cell in range(len(grid)):
        equal[cell], dependence[cell] = 0, 1
    for direction in range(len(steps)):
        step, bit = np.int64(steps[direction]), np.uint16(1 << direction)
        later, bits, tally = grid[step:], equal[step:], dependence[step:]
        for cell in range(len(later)):
            bits[cell] |= bit * np.uint16(later[cell] == grid[cell])
        for cell in range(len(later)):
            tally[cell] += np.uint16(later[cell] == grid[cell])
        for cell in range(len(later)):
            dependence[cell] += np.uint16(later[cell] == grid[cell])


@kernel("void(u2[:, ::1], u4[::1], u4[::1], u2[::1], i8[::1], i4[::1], u4[:, ::1])")
def count_runs(
    by_cell: Shorts,
    cells: Indices,
    steps: Indices,
    ranks: Shorts,
    voxels: NDArray[np.int64],
    counts: NDArray[np.int32],
    work: Indices,
) -> None:
    """Begin `counts`, which is zero on entry. `work` is (4, cells), with row 0 zero between calls.

    Leaves each voxel's `first` row and its bits of `match` in `work`, for `count_zones`.
    """
    length, first, bits, matches = work[0], work[1], work[2], work[3]
    one, width = np.uint64(1), np.uint64(WIDTH)
    start = 0
    for rank in range(1, len(voxels)):
        matches[rank] = start
        for direction in range(len(steps)):
            counts[(start + 1) * WIDTH + direction] = voxels[rank]
        start += voxels[rank]
    for voxel in range(len(cells)):
        first[voxel], bits[voxel] = matches[ranks[voxel]], by_cell[0, cells[voxel]]

    for direction in range(len(steps)):
        step, lane = steps[direction], np.uint64(direction)
        # Listing the voxels that continue a run spares a branch that nothing predicts.
        found = np.uint64(0)
        for voxel in range(len(cells)):
            matches[found] = voxel
            found += bits[voxel] >> lane & one
        for at in range(found):
            voxel = matches[at]
            before = length[cells[voxel]] = length[cells[voxel] - step] + one
            counts[(first[voxel] + before + one) * width + lane] += 1
        for at in range(found):
            length[cells[matches[at]]] = 0
    # So far a row counts the runs of at least its length, and the row of length 1 all voxels.
    start = 0
    for rank in range(1, len(voxels)):
        single = row = start + 1
        start += voxels[rank]
        starting = load(counts, single)
        while row < start and any_positive(load(counts, row + 1)):
            starting -= load(counts, row + 1)
            row += 1
        store(counts, single, starting)
        for shorter in range(single, row):
            store(counts, shorter, load(counts, shorter) - load(counts, shorter + 1))


@kernel("void(u2[:, ::1], u4[::1], u4[::1], u2[::1], i4[::1], u4[:, ::1])")
def count_zones(
    by_cell: Shorts,
    cells: Indices,
    steps: Indices,
    bridges: Shorts,
    counts: NDArray[np.int32],
    work: Indices,
) -> None:
    """Add the zones and the dependences to `counts`, after `count_runs`."""
    size, first, bits, parent = work[0], work[1], work[2], work[3]
    one, width = np.uint64(1), np.uint64(WIDTH)
    # Rem's union-find, in which a zone's root is its first cell.
    for voxel in range(len(cells)):
        cell, links = np.uint64(cells[voxel]), np.uint64(bridges[bits[voxel]])
        parent[cell] = cell
        parent[cell] = parent[cell - steps[lowest_bit(links)] if links else cell]
        links &= links - one
        while links:
            a, b = cell, cell - steps[lowest_bit(links)]
            links &= links - one
            while parent[a] != parent[b]:
                if parent[a] < parent[b]:
                    a, b = b, a
                above = np.uint64(parent[a])
                parent[a] = parent[b]
                a = above if above != a else b
    for voxel in range(len(cells)):
        root = parent[cells[voxel]] = parent[parent[cells[voxel]]]
        size[root] += 1
    for voxel in range(len(cells)):
        cell = cells[voxel]
        counts[(first[voxel] + size[cell]) * width + np.uint64(ZONES)] += size[cell] > 0
        counts[(first[voxel] + by_cell[1, cell]) * width + np.uint64(DEPENDENCES)] += 1
        size[cell] = 0


@kernel("void(i4[::1], i8[::1], i8[::1], f8[::1], i4[::1], f8[::1])")
def features(
    counts: NDArray[np.int32],
    levels: NDArray[np.int64],
    voxels: NDArray[np.int64],
    bits: Floats,
    by_size: NDArray[np.int32],
    out: Floats,
) -> None:
    """Write a row of `out` for each line of `names.SIZES`, and leave both tables zero again."""
    total = entry_bits = level_squares = level_sum = size_sum = each(0.0)
    low = high = small = large = small_low = small_high = large_low = large_high = each(0.0)
    first = longest = 0
    for rank in range(1, len(levels)):
        in_level = smalls = larges = each(0.0)
        for size in range(1, voxels[rank] + 1):
            number = load(counts, first + size)
            if any_positive(number):
                store(counts, first + size, 0.0)
                store(by_size, size, load(by_size, size) + number)
                longest = size if size > longest else longest
                in_level += number
                size_sum += number * size
                smalls += number * (1 / (size * size))
                larges += number * (size * size)
                entry_bits += look_up(bits, number)
        first += voxels[rank]
        square = levels[rank] * levels[rank]
        total += in_level
        level_squares += in_level * in_level
        level_sum += in_level * levels[rank]
        low += in_level * (1 / square)
        high += in_level * square
        small += smalls
        large += larges
        small_low += smalls * (1 / square)
        small_high += smalls * square
        large_low += larges * (1 / square)
        large_high += larges * square
    size_squares = size_spread = each(0.0)
    size_mean = size_sum / total
    for size in range(1, longest + 1):
        number = load(by_size, size)
        store(by_size, size, 0.0)
        size_squares += number * number
        size_spread += number * (size - size_mean) * (size - size_mean)

    store(out, 0, level_squares / total)
    store(out, 1, level_squares / (total * total))
    store(out, 2, larger((high * total - level_sum * level_sum) / (total * total), 0.0))
    store(out, 3, high / total)
    store(out, 4, low / total)
    store(out, 5, large / total)
    store(out, 6, large_high / total)
    store(out, 7, large_low / total)
    store(out, 8, small / total)
    store(out, 9, small_high / total)
    store(out, 10, small_low / total)
    store(out, 11, size_squares / total)
    store(out, 12, size_squares / (total * total))
    store(out, 13, size_spread / total)
    store(out, 14, (look_up(bits, total) - entry_bits) / total)
    store(out, 15, total / first)
