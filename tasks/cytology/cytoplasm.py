"""Each nucleus's cytoplasm: the pixels nearest to it that have the colour of its rim."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.cytology.outlines import Floats, Outlines, Points, xy
from thyroflow.tasks.cytology.pixel_loops import colour_sums, nearest_nuclei
from thyroflow.tasks.cytology.smear_image import FLARE, SmearImage, nearest
from thyroflow.tasks.cytology.working_scale import NETWORK_STEP_PX, UM_PER_PX

_REACH_PX = 10 / UM_PER_PX
_FILM_PX = 22 / UM_PER_PX
_MIN_DENSITY = 0.04


def measure_colours(
    smear: SmearImage, nuclei: Outlines, labels: NDArray[np.int32], unresolved: NDArray[np.bool_]
) -> tuple[Floats, NDArray[np.bool_]]:
    """The sums that `pixel_loops.colour_sums` describes, and which pixels are cytoplasm."""
    owners = nearest_nuclei(xy(nuclei.centroids), nuclei.radius, _REACH_PX, *labels.shape)
    density = np.log10(np.add(smear.glass, FLARE)[:, None] / (np.arange(256) + FLARE))

    def densities(points: Points) -> Floats:
        at: Floats = density[np.arange(3), nearest(smear.pixels, points)]
        return at

    # What covers the glass away from all cells, such as colloid or a film of blood.
    far = nuclei.points + _FILM_PX * nuclei.normals
    films = np.nan_to_num(_median(densities(far), smear.holds(far) & (nearest(owners, far) == 0)))
    close = np.hstack([nuclei.points + step * nuclei.normals for step in (2.5, 4)])
    around = densities(close)
    red, green, blue = np.moveaxis(around, -1, 0)
    # Haemoglobin lets red through; the cytoplasm of follicular cells does not.
    blood = (red < 0.55 * green) & (red < blue)
    stained = np.linalg.norm(around - films[:, None], axis=-1) > _MIN_DENSITY
    rims = _median(around, stained & ~blood & (nearest(labels, close) == 0))
    if unresolved.any():
        fine = unresolved.repeat(NETWORK_STEP_PX, axis=0).repeat(NETWORK_STEP_PX, axis=1)
        owners[fine[: len(owners), : owners.shape[1]]] = 0
    sums = colour_sums(
        np.require(smear.pixels, requirements=("C", "W")), density, labels, owners, rims, films
    )
    return sums, (owners > 0) & (labels == 0)


def _median(colours: Floats, usable: NDArray[np.bool_]) -> Floats:
    """(nuclei, 3) from (nuclei, samples, 3); NaN where under a fifth of the samples is usable."""
    ordered = np.sort(np.where(usable[..., None], colours, np.inf), axis=1)
    counts = usable.sum(axis=1)
    middle = ordered[np.arange(len(counts)), counts // 2]
    return np.where((counts >= usable.shape[1] / 5)[:, None], middle, np.nan)
