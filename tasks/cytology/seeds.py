"""Places where a nucleus may lie: dark spots of every size, and pale spots within dark ones."""

import numpy as np
from scipy import ndimage

from thyroflow.tasks.cytology.outlines import Floats
from thyroflow.tasks.cytology.smear_image import Plane

_MIN_DARKNESS = 0.08
_MIN_PEAK = 0.008


def find_seeds(darkness: Plane) -> Floats:
    """(seeds, 3): x, y and a first guess at the radius, in pixels, by differences of Gaussians."""
    seeds = []
    step, sigma = 2, 2.6
    fine = ndimage.gaussian_filter(darkness[::2, ::2], sigma / step, mode="nearest", truncate=3)
    for scale in range(6):
        if scale == 3:
            step, fine = 4, fine[::2, ::2]
        more = sigma * (1.5**2 - 1) ** 0.5 / step
        coarse = ndimage.gaussian_filter(fine, more, mode="nearest", truncate=3)
        spots = fine - coarse
        seeds.append(_peaks(spots, (spots > _MIN_PEAK) & (fine > _MIN_DARKNESS), step, 1.7 * sigma))
        if scale < 3:
            # A nucleus with an inclusion is a ring, whose middle is no dark spot.
            seeds.append(_peaks(-spots, (spots < -0.015) & (fine > 0.15), step, 3 * sigma))
        fine, sigma = coarse, 1.5 * sigma
    return np.concatenate(seeds)


def _peaks(values: Plane, allowed: np.typing.NDArray[np.bool_], step: int, radius: float) -> Floats:
    rows, columns = np.nonzero(allowed & (values == ndimage.maximum_filter(values, 3)))
    return np.column_stack([columns * step, rows * step, np.full(len(rows), radius)])
