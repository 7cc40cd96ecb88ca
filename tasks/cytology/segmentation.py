"""From a picture of a smear to the outlines of its nuclei.

Every decision looks at its own neighbourhood only, so that it does not depend on where a slide
was cut, given `MARGIN_PX` around each piece and corners at multiples of `ALIGN_PX`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from thyroflow.tasks.cytology import edge_tracing
from thyroflow.tasks.cytology.clumps import CLUMP_STEP_PX, find_clumps
from thyroflow.tasks.cytology.nucleus_scores import NucleusScores
from thyroflow.tasks.cytology.outlines import Floats, Outlines, xy
from thyroflow.tasks.cytology.seeds import find_seeds
from thyroflow.tasks.cytology.smear_image import SmearImage, between, nearest
from thyroflow.tasks.cytology.working_scale import RAYS, UM_PER_PX

_AREA_UM2 = (6, 450)
_MIN_FIT = -6.5
_MAX_OVERLAP = 0.22
_MIN_SHOWN = 0.8
_NEAR_PX = 80
_ROUNDS = 3
_BATCH = 1024
_BLUR_PX2 = 1.7
"""The variance of all the smoothing between a slide's pixels and a measured slope."""


@dataclass(frozen=True)
class Segmentation:
    nuclei: Outlines
    """In pixels, the best outlined first."""
    clumps: NDArray[np.bool_]
    """(y, x), at every `CLUMP_STEP_PX`th pixel."""


def segment(smear: SmearImage) -> Segmentation:
    """`field` is at `UM_PER_PX`."""
    rivals, fits = _candidates(smear)
    # A whole cell or a heap may have beaten the nuclei within it, which then get their turn.
    for _ in range(_ROUNDS):
        best = np.flatnonzero(np.bincount(smear.paint(rivals, _MAX_OVERLAP).ravel())[1:])
        scores, fit = NucleusScores(smear, rivals[best]), fits[best]
        keep = _accepted(scores, fit)
        if keep.all():
            break
        rest = np.delete(np.arange(len(rivals)), best[~keep])
        rivals, fits = rivals[rest], fits[rest]
    outlines = scores.outlines
    clear = keep & (fit > -1) & scores.stands_out
    clumps = find_clumps(smear, outlines[clear])
    keep &= ~nearest(ndimage.maximum_filter(clumps, 13), outlines.centres / CLUMP_STEP_PX)
    return Segmentation(_polished(smear, outlines[keep]), clumps)


def _accepted(scores: NucleusScores, fit: Floats) -> NDArray[np.bool_]:
    outlines = scores.outlines
    centres = xy(outlines.centres)
    near = KDTree(centres).query_ball_point(centres, _NEAR_PX)
    likeness = np.where(scores.is_blood(), -np.inf, scores.likeness(fit, near))
    # What is both pale and poorly outlined is more often a pool of colloid.
    sure = likeness > np.where((fit < -1) & (scores.darkness < 0.3), 1.5, 0)
    likely = sure.copy()
    # Size counts towards likeness, so a small nucleus is vouched for by one as dark beside it.
    for index in np.flatnonzero(~sure & (likeness > -3) & scores.stands_out):
        others = np.array(near[index])[sure[near[index]]]
        gaps = abs(outlines.centroids[others] - outlines.centroids[index]) - outlines.radius[others]
        alike = scores.darkness[index] > 0.85 * scores.darkness[others]
        likely[index] = (alike & (gaps < 3 * outlines.radius[index])).any()
    keep: NDArray[np.bool_] = likely & (
        scores.smear.holds(outlines.points).mean(axis=1) > _MIN_SHOWN
    )
    # A poor outline several times the size of those around it holds a heap of nuclei.
    for index in np.flatnonzero(keep & (fit < 2)):
        others = outlines.area[near[index]][likely[near[index]]]
        keep[index] = len(others) < 5 or outlines.area[index] < 3 * np.median(others)
    return keep


def _candidates(smear: SmearImage) -> tuple[Outlines, Floats]:
    """Every outline worth a thought and its fit, the best first."""
    seeds = find_seeds(smear.darkness)
    found = []
    for batch in np.array_split(seeds, len(seeds) // _BATCH + 1):
        centres, radii = edge_tracing.trace(smear.darkness, batch)
        outlines = Outlines(centres @ np.array([1, 1j]), radii)
        area_um2 = outlines.area * UM_PER_PX**2
        outlines = outlines[(area_um2 >= _AREA_UM2[0]) & (area_um2 <= _AREA_UM2[1])]
        scores = NucleusScores(smear, outlines)
        fit = scores.fit()
        keep = (fit > _MIN_FIT) & scores.is_bounded()
        found.append((outlines.centres[keep], outlines.radii[keep], fit[keep]))
    centres, radii, fit = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-fit, kind="stable")
    return Outlines(centres, radii)[order], fit[order]


def _polished(smear: SmearImage, outlines: Outlines) -> Outlines:
    """Move each outline to its steepest edge, to a fraction of a pixel.

    The last pass looks at light, since a logarithm moves a blurred edge towards its dark side.
    """
    for plane, reach_px, step_px in ((-smear.darkness, 2.5, 0.5), (smear.light, 0.75, 0.25)):
        outlines = outlines.recentred(RAYS)
        base = _smoothed(outlines, 1.2).radii
        offsets = np.arange(-reach_px - 1, reach_px + 1.01, step_px)
        points = (base[..., None] + offsets) * outlines.directions[:, None]
        light = between(plane, outlines.centres[:, None, None] + points)
        lag = round(1 / step_px)
        rise = light[..., 2 * lag :] - light[..., : -2 * lag]
        typical = rise.max(axis=2).mean(axis=1).clip(1e-3)
        gains = rise / typical[:, None, None] - 0.01 * offsets[lag:-lag] ** 2
        paths = edge_tracing.best_paths(gains.astype(np.float32), 0.08 * step_px**2)
        outlines = _smoothed(Outlines(outlines.centres, (base + offsets[lag + paths]).clip(1)), 0.7)
    # Blur draws a curved edge towards its centre by this much.
    return Outlines(outlines.centres, outlines.radii + _BLUR_PX2 / 2 / outlines.radius[:, None])


def _smoothed(outlines: Outlines, rays: float) -> Outlines:
    """Only what departs from the ellipse is smoothed, so a long nucleus keeps its tips."""
    major, minor, angle = (values[:, None] for values in outlines.ellipse)
    turned = outlines.directions * np.exp(-1j * angle)
    ellipse = 1 / np.hypot(turned.real / major, turned.imag / minor)
    departure = ndimage.gaussian_filter1d(outlines.radii / ellipse, rays, axis=1, mode="wrap")
    return Outlines(outlines.centres, ellipse * departure)
