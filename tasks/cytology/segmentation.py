"""From the network's maps of a smear to the outlines of its nuclei, and what stays unresolved.

Every decision looks at its own neighbourhood only, so that it does not depend on where a slide
was cut, given `MARGIN_PX` around each piece and corners at multiples of `ALIGN_PX`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit, logit
from skimage.segmentation import watershed

from thyroflow.tasks.cytology.network import DEPTH, NUCLEUS, OVERLAP, THICK, NucleusNetwork
from thyroflow.tasks.cytology.outlines import Outlines, xy
from thyroflow.tasks.cytology.pixel_loops import trace
from thyroflow.tasks.cytology.smear_image import (
    FLARE,
    Plane,
    SmearImage,
    between,
    from_coarse,
    nearest,
    to_coarse,
)
from thyroflow.tasks.cytology.working_scale import (
    AREA_UM2,
    NETWORK_UM_PER_PX,
    SMOOTHING_PX,
    UM_PER_PX,
    VERTICES,
)

Mask = NDArray[np.bool_]

_CORE_DEPTH, _SURE_DEPTH = 0.35, 0.45
_MAX_HIDDEN_PX = 8
_OVERLAP_ODDS = 1.3
"""Log odds above which two nuclei overlap: at 0, crowded ones come out a tenth too large."""
_MIN_CONTRAST = 0.02
"""In optical density."""

_MIN_SHOWN = 0.78
_KNOBBLY = 0.75
"""The circularity under which an outline may be no single nucleus."""
_NEAR_PX = 80
_MIN_UNRESOLVED_UM2 = 100
_THICK_LIGHT = 0.4
_GROWTH_PX = 0.1
"""What the network's outlines fall short by on sharp, dark nuclei."""


@dataclass(frozen=True)
class Segmentation:
    nuclei: Outlines
    """In working pixels. They may overlap."""
    unresolved: Mask
    """(y, x) on the network's grid: nuclear material in which no single nucleus can be told."""


def segment(smear: SmearImage, network: NucleusNetwork) -> Segmentation:
    maps = network.maps(smear.coarse, smear.glass)
    thick = maps[..., THICK] > 0
    nuclear = maps[..., NUCLEUS] > 0
    zones = _zones(nuclear & ~thick, maps[..., DEPTH])
    thick |= nuclear & (zones == 0)
    points, spans = trace(zones, maps[..., NUCLEUS], zones.max())
    rings = (points[start:end].view(complex)[:, 0] for start, end in spans)
    nuclei = _completed(Outlines(from_coarse(Outlines.of(rings).points)), maps[..., OVERLAP])
    heaps = _are_heaps(nuclei) | _are_fringes(nuclei, _without_specks(thick))
    whole = smear.holds(nuclei.points).mean(axis=1) > _MIN_SHOWN
    keep = (
        ~heaps
        & whole
        & _are_stained(smear, nuclei, nuclear)
        & (nuclei.area * UM_PER_PX**2 >= AREA_UM2[0])
    )
    if heaps.any():
        thick |= np.append(False, heaps)[zones]
    if (thick := _without_specks(thick)).any():
        # The network leaves out the rim of a thick group, and pinholes in it.
        dark = (smear.light(smear.coarse) < _THICK_LIGHT) & ~np.append(False, keep)[zones]
        thick = ndimage.binary_dilation(thick, iterations=3, mask=dark)
    return Segmentation(nuclei[keep], thick)


def _zones(nuclear: Mask, depth: Plane) -> NDArray[np.int32]:
    """Labels from 1: the pixels of each nucleus, with those that it shares parted halfway."""
    blobs, _ = ndimage.label(nuclear)
    zones, count = np.zeros_like(blobs), 0
    for label, place in enumerate(ndimage.find_objects(blobs), 1):
        blob, own = blobs[place] == label, depth[place]
        cores, found = ndimage.label(blob & (own > logit(_CORE_DEPTH)))
        sure = np.unique(cores[blob & (own > logit(_SURE_DEPTH))])
        if len(sure) < found:
            cores, found = ndimage.label(np.isin(cores, sure))
        if not found:
            continue
        parted = watershed(-own, cores, mask=blob) if found > 1 else blob
        zones[place][blob] = count + parted[blob]
        count += found
    return np.asarray(zones)


def _completed(nuclei: Outlines, overlap: Plane) -> Outlines:
    """Each outline goes on under its neighbours, as far as the two overlap."""
    nuclei = nuclei.smoothed(SMOOTHING_PX)
    near = nearest(overlap, to_coarse(nuclei.points)) > -2
    steps = np.arange(_MAX_HIDDEN_PX) + 0.5
    ahead = nuclei.points[near][:, None] + steps * nuclei.normals[near][:, None]
    hidden = np.zeros(near.shape)
    shared = expit(2 * (between(overlap, to_coarse(ahead)) - _OVERLAP_ODDS))
    hidden[near] = np.minimum.accumulate(shared, axis=1).sum(axis=1)
    # Where three nuclei meet, a few normals run along the overlap of the other two.
    hidden = ndimage.grey_opening(hidden, (1, 4), mode="wrap")
    hidden = ndimage.gaussian_filter1d(hidden, 1, axis=1, mode="wrap")
    return Outlines(nuclei.points + (hidden + _GROWTH_PX) * nuclei.normals)


def _are_stained(smear: SmearImage, nuclei: Outlines, nuclear: Mask) -> Mask:
    """Even a cleared nucleus adds stain. The hole that a lysed red cell leaves in a film does not.

    One that its neighbours hem in has nothing to be compared with, and passes.
    """
    # Chromatin absorbs green in every stain, and so does the film.
    green = smear.pixels[..., 1]
    within = np.hstack([nuclei.points - share * nuclei.spokes for share in (0.1, 0.25, 0.4, 0.65)])
    around = nuclei.points + 4 * nuclei.normals
    inside, outside = (-np.log10(nearest(green, at) + float(FLARE)) for at in (within, around))
    free = ~nearest(nuclear, to_coarse(around))
    counts = free.sum(axis=1)
    beside = np.sort(np.where(free, outside, np.inf), axis=1)[np.arange(len(counts)), counts // 2]
    stained: Mask = (inside.mean(axis=1) > beside + _MIN_CONTRAST) | (counts < VERTICES / 2)
    return stained


def _are_heaps(nuclei: Outlines) -> Mask:
    """Too large for one nucleus, or knobbly and several times the size of those around it."""
    heaps: Mask = nuclei.area * UM_PER_PX**2 > AREA_UM2[1]
    centres = xy(nuclei.centroids)
    tree = KDTree(centres)
    for index in np.flatnonzero(nuclei.circularity < _KNOBBLY):
        others = nuclei.area[tree.query_ball_point(centres[index], _NEAR_PX)]
        heaps[index] |= len(others) >= 5 and nuclei.area[index] > 3 * np.median(others)
    return heaps


def _are_fringes(nuclei: Outlines, thick: Mask) -> Mask:
    """Knobbly, and beside a thick group: what is left of its nuclei where the group's map ends."""
    beside = nearest(thick, to_coarse(nuclei.points + 2 * nuclei.normals))
    fringes: Mask = beside.any(axis=1) & (nuclei.circularity < _KNOBBLY)
    return fringes


def _without_specks(mask: Mask) -> Mask:
    if not mask.any():
        return mask
    labels, _ = ndimage.label(mask)
    large = np.bincount(labels.ravel()) * NETWORK_UM_PER_PX**2 >= _MIN_UNRESOLVED_UM2
    kept: Mask = mask & large[labels]
    return kept
