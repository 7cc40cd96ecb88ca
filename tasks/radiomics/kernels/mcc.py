"""The maximal correlation coefficient of a co-occurrence matrix, with a direction in each lane.

With C the matrix and D its row sums, the definition's Q is (D⁻¹C)², so the coefficient is the
second largest magnitude among the eigenvalues of D⁻¹C. The largest is 1, for the constant vector.
With that one projected out, Lanczos iteration finds the next in a few dozen sparse products,
where a full decomposition would cost more than all the other features together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel
from thyroflow.tasks.radiomics.kernels.lanes import (
    add,
    any_positive,
    each,
    if_positive,
    load,
    smaller,
    sqrt,
    store,
)

Floats = NDArray[np.float64]

MAX_STEPS = 800
_HALVINGS = 36
_SETTLED = 2e-10


@inner
def _clearance(tridiagonal: Floats, steps: int, bound: Any) -> Any:
    """Positive where every eigenvalue lies within ±`bound`, by Sturm's sequences for both ends."""
    scale = 1 / bound
    square = scale * scale
    upper = lower = least = each(1.0)
    upper_before = lower_before = each(0.0)
    for step in range(steps):
        alpha = load(tridiagonal, 2 * step) * scale
        coupling = load(tridiagonal, 2 * step + 1) * square
        upper, upper_before = (1 - alpha) * upper - coupling * upper_before, upper
        lower, lower_before = (1 + alpha) * lower - coupling * lower_before, lower
        least = smaller(least, smaller(upper, lower))
    return least


@kernel("void(i4[::1], u4[::1], u2[::1], f8[::1], f8[::1], f8[::1], f8[::1], i8)")
def maximal_correlation(
    counts: NDArray[np.int32],
    starts: NDArray[np.uint32],
    columns: NDArray[np.uint16],
    margin: Floats,
    work: Floats,
    tridiagonal: Floats,
    out: Floats,
    place: int,
) -> None:
    """Write row `place` of `out`. `work` has four rows per rank, `tridiagonal` two per step."""
    size = len(starts) - 1
    current, previous, product, inverse = 0, size, 2 * size, 3 * size
    total = norm = each(0.0)
    seed = 1
    for row in range(1, size):
        weight = load(margin, row)
        store(work, inverse + row, if_positive(weight, 1 / weight, 0.0))
        # Any start will do that no pattern in an image is orthogonal to.
        seed = seed * 48271 % 2147483647
        start = sqrt(load(work, inverse + row)) * (seed / 2147483647 + 0.5) * (1 - (seed & 2))
        store(work, current + row, start)
        store(work, previous + row, 0.0)
        total += weight
        norm += weight * start * start
    share = if_positive(total, 1 / total, 0.0)

    # Vectors are stored unscaled: `scale` makes the current one a unit vector under D.
    radius = scale = each(0.0)
    check = size - 1 if size < 18 else 16
    for step in range(MAX_STEPS):
        alive = norm - 1e-22
        scale, scale_before = if_positive(alive, 1 / sqrt(norm), 0.0), scale
        ended = not any_positive(alive)
        if ended or step == check or step == MAX_STEPS - 1:
            settled = _clearance(tridiagonal, step, radius + _SETTLED)
            if not any_positive(if_positive(settled, 0.0, 1.0)):
                break
            reach = 1 - radius
            for _ in range(_HALVINGS):
                reach *= 0.5
                clear = _clearance(tridiagonal, step, radius + reach)
                radius = if_positive(clear, radius, radius + reach)
            if ended:
                break
            check = step + 4 + step // 8

        for row in range(1, size):
            own, gathered = load(work, current + row), each(0.0)
            store(work, product + row, 0.0)
            for entry in range(starts[row], starts[row + 1]):
                column, count = columns[entry], load(counts, entry)
                gathered += count * load(work, current + column)
                add(work, product + column, count * own)
            add(work, product + row, gathered)
        alpha = mean = each(0.0)
        for row in range(1, size):
            alpha += load(work, product + row) * load(work, current + row)
            mean += load(work, product + row)
        alpha = (alpha - mean * mean * share) * scale * scale
        mean *= share
        store(tridiagonal, 2 * step, alpha)
        store(tridiagonal, 2 * step + 1, if_positive(alive, norm, 0.0))
        back = norm * scale * scale_before
        norm = each(0.0)
        for row in range(1, size):
            weight = load(margin, row)
            image = (load(work, product + row) - weight * mean) * load(work, inverse + row)
            rest = (image - alpha * load(work, current + row)) * scale
            rest -= back * load(work, previous + row)
            store(work, previous + row, rest)
            norm += weight * rest * rest
        current, previous = previous, current
    store(out, place, radius)
