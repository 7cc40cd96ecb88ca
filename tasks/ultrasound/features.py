"""From one case's files to all its features, or to the picture of where they were measured."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.radiomics.texture import Bins
from thyroflow.tasks.ultrasound.calcification import calcification, find_foci
from thyroflow.tasks.ultrasound.echoes import echo, posterior
from thyroflow.tasks.ultrasound.geometry import geometry
from thyroflow.tasks.ultrasound.gland import position, relative_echo
from thyroflow.tasks.ultrasound.margin import boundary, sharpness
from thyroflow.tasks.ultrasound.outline import Nodule
from thyroflow.tasks.ultrasound.radial_profile import Rays, zones
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.speckle import speckle
from thyroflow.tasks.ultrasound.traced_margin import traced_margins
from thyroflow.tasks.ultrasound.values import Values

FAMILIES = (
    "size",
    "shape",
    "orientation",
    "position",
    "margin",
    "boundary",
    "echo",
    "posterior",
    "calcification",
)
_LEGEND = (
    "Nodule (yellow), boundary bands (cyan), posterior region (green), calcifications (magenta), "
    "callipers and text left out (red)"
)
_COLOURS = ((0, 200, 255), (80, 230, 100), (255, 70, 50), (255, 214, 0), (255, 80, 200))


@cache
def _by_family(names: tuple[str, ...]) -> list[str]:
    return sorted(names, key=lambda name: FAMILIES.index(name.partition("_")[0]))


@dataclass(frozen=True)
class UltrasoundCase:
    scan: Scan
    nodule: Nodule
    roi: Roi
    gland: Bools | None
    muscle: Bools | None

    def features(self, bin_width: float) -> Values:
        """Family by family, each name beginning with its family's."""
        roi, bins, pixels = self.roi, Bins(bin_width), self.scan.pixels
        normal, muscle = (
            m if m is None else m & ~self.nodule.mask for m in (self.gland, self.muscle)
        )
        with np.errstate(all="ignore"):
            rays = Rays.of(roi)
            values = {
                **geometry(roi.outline, roi.unit),
                **position(roi, self.nodule, self.gland),
                **sharpness(roi),
                **boundary(roi),
                **relative_echo(roi, pixels, normal, "gland"),
                **relative_echo(roi, pixels, muscle, "muscle"),
                **traced_margins(rays),
                **zones(rays),
                **speckle(roi),
                **echo(roi, bins),
                **posterior(roi, bins),
                **calcification(roi),
            }
        return {
            name: float(value) if math.isfinite(value := values[name]) else math.nan
            for name in _by_family(tuple(values))
        }

    def overlay(self) -> Overlay:
        """Only the window around the nodule, which keeps the screen's header out of the page."""
        roi = self.roi
        foci = np.zeros(roi.nodule.shape, np.int64)
        foci[roi.box] = find_foci(roi).labels
        bands = roi.bands[0] | roi.bands[1]
        masks = bands, roi.posterior[0], roi.canvas.marks, roi.nodule, foci
        picture = roi.grid.resample(self.scan.pixels[roi.grid.window].mean(axis=2))
        return outlined(_LEGEND, picture, masks, longest_px=512, colours=_COLOURS)
