"""The neighbouring grey tone difference matrix and its features."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]


@kernel("void(u2[::1], u4[::1], i8[::1], u4[::1], i4[:, ::1], f8[::1])")
def neighbour_sums(
    ranks: NDArray[np.uint16],
    cells: Indices,
    levels: NDArray[np.int64],
    strides: Indices,
    work: NDArray[np.int32],
    sums: Floats,
) -> None:
    """Each voxel's sum of its neighbours' levels. `work` is (3, cells), zero on first use."""
    for voxel in range(len(cells)):
        work[0, cells[voxel]] = levels[ranks[voxel]]
    source, target = 0, 1
    for axis in range(len(strides)):
        stride = np.int64(strides[axis])
        before, here, after = work[source], work[source, stride:], work[source, 2 * stride :]
        total = work[target, stride:]
        for cell in range(len(after)):
            total[cell] = before[cell] + here[cell] + after[cell]
        source, target = target, 3 - target
    for voxel in range(len(cells)):
        sums[voxel] = work[source, cells[voxel]] - work[0, cells[voxel]]


@kernel("void(u2[::1], i8[::1], i8[::1], f8[::1], f8[::1], f8[::1])", reorder=True)
def features(
    ranks: NDArray[np.uint16],
    levels: NDArray[np.int64],
    voxels: NDArray[np.int64],
    sums: Floats,
    neighbours: Floats,
    out: Floats,
) -> None:
    """Write `names.NGTDM`, from each voxel's number of neighbours and the sum of their levels."""
    count, kinds = len(ranks), len(levels) - 1
    tone, number, difference = np.empty(kinds), np.empty(kinds), np.empty(kinds)
    for i in range(kinds):
        tone[i], number[i], difference[i] = levels[i + 1], voxels[i + 1], 0.0
    for voxel in range(count):
        if neighbours[voxel]:
            rank = ranks[voxel]
            gap = abs(levels[rank] * neighbours[voxel] - sums[voxel])
            difference[rank - np.uint16(1)] += gap / neighbours[voxel]
    total = weighted = contrast = busyness = complexity = strength = 0.0
    for i in range(kinds):
        total += difference[i]
        weighted += number[i] * difference[i]
        for j in range(i):
            gap = tone[i] - tone[j]
            contrast += number[i] * number[j] * gap * gap
            busyness += abs(tone[i] * number[i] - tone[j] * number[j])
            both = number[i] * difference[i] + number[j] * difference[j]
            complexity += gap * both / (number[i] + number[j])
            strength += (number[i] + number[j]) * gap * gap
    # The inner loop took each pair of levels once, and the definitions take it twice.
    out[0] = weighted / (2 * busyness) if busyness else 0.0
    out[1] = count / weighted if weighted else 1e6
    out[2] = 2 * complexity / count
    out[3] = 2 * contrast / count / count / (kinds * (kinds - 1)) * total / count if total else 0.0
    out[4] = 2 * strength / count / total if total else 0.0
