"""The nodule against the gland and the muscle: its position, and its echo relative to theirs."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import Rgb
from thyroflow.tasks.ultrasound.canvas import Canvas, WorkingGrid
from thyroflow.tasks.ultrasound.filters import smoothed
from thyroflow.tasks.ultrasound.outline import Nodule, bounds
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.values import Values, pixels_of

_TOUCHING_PX = 3
"""Two outlines drawn along the same edge stray from each other by about this much."""


def whole_gland(gland: Bools, nodule: Nodule, name: str) -> Bools:
    """With the hole filled that a reader may have left for the nodule."""
    filled, box = gland.copy(), bounds(gland)
    filled[box] = ndimage.label(~np.pad(gland[box], 1))[0][1:-1, 1:-1] != 1
    if np.count_nonzero(filled & nodule.mask) < 0.1 * np.count_nonzero(nodule.mask):
        raise CaseError(
            f"The gland in {name} leaves out the nodule, so its edge is not the capsule. "
            "Draw it around the whole lobe, nodule included."
        )
    return filled


def position(roi: Roi, nodule: Nodule, gland: Bools | None) -> Values:
    unit, top, bottom = roi.unit, roi.outline[:, 0].min(), roi.outline[:, 0].max()
    touched, beyond, distance = (np.nan,) * 3 if gland is None else _capsule(roi, nodule, gland)
    lengths = {
        "top_depth": max(top - roi.canvas.skin_row, 0),
        "centre_depth": (top + bottom) / 2 - roi.canvas.skin_row,
        "capsule_touched": touched,
        "capsule_distance": distance,
    }
    return {
        **{f"position_{name}_{unit.name}": px * unit.per_pixel for name, px in lengths.items()},
        f"position_beyond_capsule_{unit.name}2": beyond * unit.per_pixel**2,
    }


def relative_echo(roi: Roi, pixels: Rgb, tissue: Bools | None, name: str) -> Values:
    """`tissue` is as large as the picture, and may lie outside the ROI."""
    reference = np.array([np.nan])
    if tissue is not None and tissue.any():
        grid = WorkingGrid(bounds(tissue), roi.grid.zoom)
        canvas = Canvas.of(pixels, grid)
        region = grid.resample_mask(tissue[grid.window], share=0.99) & canvas.field & ~canvas.marks
        reference = pixels_of(canvas.grey, region)
    return {
        f"echo_mean_over_{name}": roi.echoes.mean() / reference.mean(),
        f"echo_sd_over_{name}": roi.echoes.std() / reference.std(),
    }


def _capsule(roi: Roi, nodule: Nodule, gland: Bools) -> tuple[float, float, float]:
    """The length touched, the area beyond and the distance, in working pixels."""
    from skimage.measure import find_contours

    beyond = int(np.count_nonzero(nodule.mask & ~gland)) * math.prod(roi.grid.zoom)
    touched, nearest, outline = 0.0, np.nan, KDTree(roi.outline)
    # Where the gland runs off the picture its contour stays open: that edge is no capsule.
    for line in find_contours(smoothed(gland.astype(np.float32), 1), 0.5):
        middles = (line[1:] + line[:-1]) / 2
        away = outline.query(roi.grid.place(middles))[0]
        away[nodule.mask[tuple(np.rint(middles).astype(int).T)]] = 0
        pieces = np.hypot(*np.diff(roi.grid.place(line), axis=0).T)
        touched += pieces[away <= _TOUCHING_PX].sum()
        nearest = np.fmin(nearest, away.min())
    return touched, beyond, nearest
