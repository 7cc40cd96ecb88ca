"""The nodule in its own frame: rays from its centre, on which the outline lies at 1.

Zones of this frame mean the same in a small nodule and a large one. Brightness is taken relative
to the tissue around, so that gain and depth cancel, and left and right are pooled.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.ultrasound.filters import sample
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.values import Values, known, log_brightness, named

RAYS = 64
REACH = np.arange(2, 53) / 30
"""The places sampled along each ray."""
SECTORS = ("all", "top", "sides", "bottom")
_RINGS = ("core", "middle", "inner", "rim", "outer", "far")
_RING_OF = np.digitize(REACH, (0.39, 0.65, 0.85, 1.05, 1.29))
_IN_RING = (_RING_OF[:, None] == np.arange(len(_RINGS))).astype(np.float64)
_PERCENTILES = (2, 10, 25, 50, 75, 90, 98)


@dataclass(frozen=True)
class Rays:
    grey: Floats
    """(RAYS, REACH), NaN outside the field."""
    spokes: Floats
    """(RAYS, yx): from the centre to the outline, in pixels."""
    sectors: Floats
    """(SECTORS, RAYS): 1 where a ray belongs."""

    @classmethod
    def of(cls, roi: Roi) -> Self:
        centre, half = roi.outline.mean(axis=0), np.ptp(roi.outline, axis=0) / 2
        spokes = roi.outline[:: len(roi.outline) // RAYS] - centre
        # Blurred to match the spacing of the samples.
        plane = roi.blurred[int(np.clip(np.log2(half.min() / 8), 1, 4))]
        y, x = (centre[axis] + np.outer(spokes[:, axis], REACH) for axis in (0, 1))
        down, across = (spokes / half).T
        tilt = np.degrees(np.arctan2(np.abs(across), -down))
        sectors = [tilt >= 0, tilt < 50, (tilt >= 50) & (tilt < 130), tilt >= 130]
        return cls(sample(plane, roi.field, y, x), spokes, np.array(sectors, np.float64))

    def zone_means(self, values: Floats) -> Floats:
        """(SECTORS, rings) from (RAYS, REACH)."""
        seen = ~np.isnan(values)
        means: Floats = (self.sectors @ np.where(seen, values, 0) @ _IN_RING) / (
            self.sectors @ seen @ _IN_RING
        )
        return means


def zones(rays: Rays) -> Values:
    """Echo for the two central rings, boundary for the other four, and margin for their slopes."""
    inside = np.sort(known(rays.grey[:, (REACH > 0.2) & (REACH < 0.85)]))
    around = np.sort(known(rays.grey[:, (REACH > 1) & (REACH < 1.5)]))
    reference, spread = np.median(around), known(rays.grey[:, REACH < 1.5]).std() + 1
    mean = rays.zone_means(rays.grey)
    deviation = np.sqrt(np.maximum(rays.zone_means(rays.grey**2) - mean**2, 0))
    outward, sideways = _slopes(rays)
    along, across = rays.zone_means(outward**2), rays.zone_means(sideways**2)
    energy = along + across + 1e-4
    measures = {
        "brightness": log_brightness(mean, reference),
        "offset": (mean - inside.mean()) / spread,
        "spread": deviation / spread,
        "rise": rays.zone_means(outward) / np.sqrt(energy),
        "alignment": (along - across) / energy,
    }
    values = _percentiles(inside, around)
    for measure, found in measures.items():
        places = product(SECTORS, _RINGS)
        names = (f"{_family(ring, measure)}_{ring}_{sector}_{measure}" for sector, ring in places)
        values |= named(names, found)
    return values


def _family(ring: str, measure: str) -> str:
    if ring in _RINGS[:2]:
        return "echo"
    return "margin" if measure in ("rise", "alignment") else "boundary"


def _slopes(rays: Rays) -> tuple[Floats, Floats]:
    """Grey levels per pixel along each ray, and from one ray to the next."""
    outward = np.gradient(rays.grey, REACH, axis=1) / np.hypot(*rays.spokes.T)[:, None]
    gaps = np.hypot(*(np.roll(rays.spokes, -1, axis=0) - np.roll(rays.spokes, 1, axis=0)).T)
    change = np.roll(rays.grey, -1, axis=0) - np.roll(rays.grey, 1, axis=0)
    return outward, change / np.outer(gaps, REACH)


def _percentiles(inside: Floats, around: Floats) -> Values:
    """Both come sorted."""
    own, other = (
        grey[np.array(_PERCENTILES) * (len(grey) - 1) // 100] for grey in (inside, around)
    )
    reference = other[_PERCENTILES.index(50)]
    rank = np.where(np.isnan(reference), np.nan, around.searchsorted(own) / len(around))
    measures = {
        "echo_p{}_brightness": log_brightness(own, reference),
        "echo_p{}_offset": (own - inside.mean()) / (inside.std() + 1),
        "echo_p{}_rank": rank,
        "boundary_surround_p{}": other,
    }
    return {
        name.format(percentile): value
        for name, found in measures.items()
        for percentile, value in zip(_PERCENTILES, found.tolist(), strict=True)
    }
