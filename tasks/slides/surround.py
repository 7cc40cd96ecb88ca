"""The dark surround of a photograph that was taken through an eyepiece."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

_SIDE_PX = 512
_DARK = 0.2
"""As a share of the field's brightness, in the strongest channel."""
_MIN_FIELD_SHARE = 0.1
_MIN_SOLIDITY = 0.9
_MAX_RIM_SHARE = 0.08
"""Of the field's width, over which its edge may fade."""


def find_field(pixels: NDArray[np.uint8]) -> NDArray[np.bool_] | None:
    """Where the smear is seen, if it is one convex window that leaves at least two corners dark.

    A clump in one corner, or bright cells on a dark ground, are not such a window.
    """
    height, width = pixels.shape[:2]
    # Most photographs end here, having cost nothing.
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1], :3].max(axis=1)
    if np.count_nonzero(corners < 2 * _DARK * 255) < 2:
        return None
    factor = -(-max(height, width) // _SIDE_PX)
    light = np.asarray(Image.fromarray(pixels[..., :3]).reduce(factor)).max(axis=2)
    dark = light < _DARK * np.percentile(light, 95)
    if np.count_nonzero(dark[[0, 0, -1, -1], [0, -1, 0, -1]]) < 2:
        return None
    labels, _ = ndimage.label(~dark)
    lit = ndimage.binary_fill_holes(labels == np.bincount(labels[~dark]).argmax())
    if lit.mean() < _MIN_FIELD_SHARE or min(lit.any(axis=0).sum(), lit.any(axis=1).sum()) < 16:
        return None
    # The hull keeps a dark nucleus that touches the edge from passing for surround.
    edge = np.argwhere(lit & ~ndimage.binary_erosion(lit))[:, ::-1]
    drawn = Image.new("1", lit.shape[::-1])
    hull = edge[ConvexHull(edge, qhull_options="QJ").vertices]
    ImageDraw.Draw(drawn).polygon(hull.ravel().tolist(), 1)
    field = np.asarray(drawn.convert("L")) > 0
    if field.all() or lit.sum() < _MIN_SOLIDITY * field.sum():
        return None
    depth = ndimage.distance_transform_edt(field).astype(np.float32)
    window = (0, 0, width / factor, height / factor)
    enlarged = Image.fromarray(depth).resize((width, height), Image.Resampling.BILINEAR, window)
    return np.asarray(enlarged) > _rim(light, depth) + 0.5


def _rim(light: NDArray[np.uint8], depth: NDArray[np.float32]) -> int:
    """How far inwards the brightness is still rising, in pixels."""
    widest = max(2, round(_MAX_RIM_SHARE * np.count_nonzero(depth) ** 0.5))
    rings = ndimage.median(light, np.ceil(depth).astype(int), np.arange(1, widest + 1))
    return int(np.argmax(np.asarray(rings) >= 0.95 * rings[-1])) + 1
