"""The part of the screen that shows tissue, as against its black border and the text on it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.images.pictures import Rgb

_STEP = 4
_BRIGHTEST_BORDER = 16


def field_of_view(pixels: Rgb, window: tuple[slice, slice]) -> tuple[Bools, float]:
    """Which pixels of `window` are in the field, and the row of the picture where the skin is.

    The field is the convex hull of the echoes that reach the window, so that a cyst or a shadow
    belongs to it however black it is. Without echoes it is empty.
    """
    coarse = pixels[::_STEP, ::_STEP, 1].copy()
    black = min(int(coarse.min()), _BRIGHTEST_BORDER)
    echoes = _solid(coarse > _border_level(coarse, black) + 2)
    labels, count = ndimage.label(echoes)
    near = tuple(slice(side.start // _STEP, side.stop // _STEP + 1) for side in window)
    areas = np.bincount(labels[near].ravel(), minlength=count + 1)
    areas[0] = 0
    if not areas.any():
        return np.zeros(pixels[window].shape[:2], bool), 0.0
    # Grey bars and pictograms are solid too, but small beside the tissue.
    rows, left, right = _hull_rows((areas > areas.max() / 5)[labels])
    y = np.arange(window[0].start, window[0].stop) / _STEP
    x = np.arange(window[1].start, window[1].stop, dtype=np.int32)
    # Solid pixels lie one step inside the echoes' edge, or on the picture's own edge.
    within = (y >= rows[0] - 1) & (y <= rows[-1] + 1)
    first = np.where(within, np.interp(y, rows, left) - 1, coarse.shape[1]) * _STEP
    last = (np.interp(y, rows, right) + 1) * _STEP
    field = (x >= first.astype(np.int32)[:, None]) & (x <= last.astype(np.int32)[:, None])
    return field, max(0.0, _STEP * (float(rows[0]) - 1))


def _border_level(coarse: NDArray[np.uint8], black: int) -> int:
    """Some scanners frame the picture in dark grey, which then fills most of its edge."""
    edge = np.concatenate([coarse[0], coarse[-1], coarse[:, 0], coarse[:, -1]])
    counts = np.bincount(edge, minlength=_BRIGHTEST_BORDER + 1)[: _BRIGHTEST_BORDER + 1]
    return int(counts.argmax()) if counts.max() > len(edge) / 2 else black


def _solid(lit: Bools) -> Bools:
    """Lit pixels whose eight neighbours are lit too, which no stroke of text has."""
    lit = np.pad(lit, 1, mode="edge")
    lit = lit[:-2] & lit[1:-1] & lit[2:]
    return lit[:, :-2] & lit[:, 1:-1] & lit[:, 2:]


def _hull_rows(mask: Bools) -> tuple[Floats, Floats, Floats]:
    """Each row of the mask's convex hull, with its first and last column."""
    rows = np.flatnonzero(mask.any(axis=1)).astype(np.float64)
    filled = mask[mask.any(axis=1)]
    first, last = filled.argmax(axis=1), mask.shape[1] - 1 - filled[:, ::-1].argmax(axis=1)
    return rows, -_upper_envelope(rows, -first), _upper_envelope(rows, last)


def _upper_envelope(rows: Floats, values: Ints) -> Floats:
    # Two points far below hide the hull's lower side, and keep a straight edge from being flat.
    points = np.column_stack([[rows[0] - 1, *rows, rows[-1] + 1], [-1e6, *values, -1e6]])
    corners = points[np.sort(ConvexHull(points).vertices)]
    envelope: Floats = np.interp(rows, corners[:, 0], corners[:, 1])
    return envelope
