"""The margin as the picture shows it, near the outline that was given.

A box says nothing of lobes or of a halo, so three closed paths are traced around the rays: along
the steepest rise in brightness, along the steepest fall, and along the darkest line.
"""

import numpy as np
from scipy import ndimage

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.radiomics.kernels.compiling import kernel
from thyroflow.tasks.ultrasound.radial_profile import RAYS, REACH, SECTORS, Rays
from thyroflow.tasks.ultrasound.values import Values, named, prefixed

_SEARCHED = (REACH > 0.55) & (REACH < 1.22)
_STEP_COST = 0.15
"""For moving one sample in or out between two rays, in deviations of the evidence."""


def traced_margins(rays: Rays) -> Values:
    slope = np.gradient(rays.grey, axis=1)
    darkness = ndimage.correlate1d(rays.grey, np.full(9, 1 / 9), axis=1) - rays.grey
    values: Values = {}
    for name, evidence in (("rise", slope), ("fall", -slope), ("halo", darkness)):
        values |= prefixed(f"margin_traced_{name}", _path(rays, evidence[:, _SEARCHED]))
    return values


def _path(rays: Rays, evidence: Floats) -> Values:
    evidence = np.nan_to_num(evidence)
    unit = evidence.std() + 1e-3
    path = _best_loop(np.ascontiguousarray(evidence / unit))
    met, reach = evidence[np.arange(RAYS), path] / unit, REACH[_SEARCHED][path]
    height, width = np.ptp(rays.spokes * reach[:, None], axis=0)
    return {
        **named((f"{s}_clarity" for s in SECTORS), rays.sectors @ met / rays.sectors.sum(axis=1)),
        "strength": np.arcsinh(met.mean() * unit),
        "evenness": met.mean() / met.std(),
        "weakest": np.sort(met)[RAYS // 7],
        "reach": reach.mean(),
        "wander": reach.std(),
        "roughness": np.abs(reach - np.roll(reach, 1)).mean(),
        "tallness": np.log(height / width),
    }


@kernel("i8[::1](f8[:, ::1])")
def _best_loop(evidence: Floats) -> Ints:
    """A sample for each ray. Of two laps the middle is kept, which has forgotten both ends."""
    rays, places = evidence.shape
    total, came_from = np.zeros((2 * rays + 1, places)), np.zeros((2 * rays, places), np.int64)
    for step in range(2 * rays):
        for place in range(places):
            best, origin = total[step, place], place
            for other in (place - 1, place + 1):
                if 0 <= other < places and total[step, other] - _STEP_COST > best:
                    best, origin = total[step, other] - _STEP_COST, other
            total[step + 1, place] = best + evidence[step % rays, place]
            came_from[step, place] = origin
    path, place = np.empty(rays, np.int64), total[-1].argmax()
    for step in range(2 * rays - 1, rays // 2 - 1, -1):
        path[step % rays] = place
        place = came_from[step, place]
    return path
