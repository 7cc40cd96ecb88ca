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
from thyroflow.tasks.ultrasound.edge import boundary, sharpness
from thyroflow.tasks.ultrasound.geometry import geometry
from thyroflow.tasks.ultrasound.gland import position, relative_echo
from thyroflow.tasks.ultrasound.grain import grain
from thyroflow.tasks.ultrasound.outline import Nodule
from thyroflow.tasks.ultrasound.rays import Rays, zones
from thyroflow.tasks.ultrasound.scene import Scene
from thyroflow.tasks.ultrasound.tracing import traced_margins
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
class Examination:
    scan: Scan
    nodule: Nodule
    scene: Scene
    gland: Bools | None
    muscle: Bools | None

    def features(self, bin_width: float) -> Values:
        """Family by family, each name beginning with its family's."""
        scene, bins, pixels = self.scene, Bins(bin_width), self.scan.pixels
        normal, muscle = (
            m if m is None else m & ~self.nodule.mask for m in (self.gland, self.muscle)
        )
        with np.errstate(all="ignore"):
            rays = Rays.of(scene)
            values = {
                **geometry(scene.outline, scene.unit),
                **position(scene, self.nodule, self.gland),
                **sharpness(scene),
                **boundary(scene),
                **relative_echo(scene, pixels, normal, "gland"),
                **relative_echo(scene, pixels, muscle, "muscle"),
                **traced_margins(rays),
                **zones(rays),
                **grain(scene),
                **echo(scene, bins),
                **posterior(scene, bins),
                **calcification(scene),
            }
        return {
            name: float(value) if math.isfinite(value := values[name]) else math.nan
            for name in _by_family(tuple(values))
        }

    def overlay(self) -> Overlay:
        """Only the window around the nodule, which keeps the screen's header out of the page."""
        scene = self.scene
        foci = np.zeros(scene.nodule.shape, np.int64)
        foci[scene.box] = find_foci(scene).labels
        bands = scene.bands[0] | scene.bands[1]
        masks = bands, scene.posterior[0], scene.canvas.marks, scene.nodule, foci
        picture = scene.grid.resample(self.scan.pixels[scene.grid.window].mean(axis=2))
        return outlined(_LEGEND, picture, masks, longest_px=512, colours=_COLOURS)
