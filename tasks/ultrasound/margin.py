"""The picture along the outline: the margin's sharpness, and the bands on either side of it."""

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.ultrasound.filters import sample
from thyroflow.tasks.ultrasound.local_statistics import local_contrast
from thyroflow.tasks.ultrasound.roi import BAND, Roi
from thyroflow.tasks.ultrasound.values import Values, known, pixels_of

_DEPTHS = np.arange(1.0, 9.0)
"""Pixels to either side of the outline at which acutance is taken."""


def sharpness(roi: Roi) -> Values:
    normals = _normals(roi.outline)
    rises = _across(roi, normals, _DEPTHS)
    slope = (
        _across(roi, normals, _DEPTHS[:1]),
        _across(roi, normals[:, ::-1] * [1, -1], _DEPTHS[:1]),
    )
    acutance = known((rises / (2 * _DEPTHS)).mean(axis=1))
    unit = roi.unit
    return {
        "margin_local_contrast": known(local_contrast(roi.grey, roi.outline)).mean(),
        f"margin_normal_acutance_per_{unit.name}": np.sqrt(np.mean(acutance**2)) / unit.per_pixel,
        f"margin_gradient_acutance_per_{unit.name}": known(np.hypot(*slope) / 2).mean()
        / unit.per_pixel,
    }


def boundary(roi: Roi) -> Values:
    inner, outer = (pixels_of(roi.grey, band) for band in roi.bands)
    ring = np.concatenate([inner, outer])
    offsets = _normals(roi.outline) * BAND * roi.radius / 2
    facing = np.array([local_contrast(roi.grey, roi.outline + way * offsets) for way in (-1, 1)])
    facing = facing[:, ~np.isnan(facing).any(axis=0)]
    return {
        "boundary_mean_difference": outer.mean() - inner.mean(),
        "boundary_sd_ratio": inner.std() / outer.std(),
        "boundary_contrast_correlation": np.corrcoef(facing)[0, 1] if facing.size > 4 else np.nan,
        "boundary_joint_sd": np.sqrt((inner.var() + outer.var()) / 2),
        "boundary_ring_sd": ring.std(),
        "boundary_ring_snr": ring.mean() / ring.std(),
    }


def _normals(outline: Floats) -> Floats:
    """Of length 1, pointing out."""
    dy, dx = (np.roll(outline, -2, axis=0) - np.roll(outline, 2, axis=0)).T
    normals: Floats = np.column_stack([-dx, dy]) / np.hypot(dy, dx)[:, None]
    return normals


def _across(roi: Roi, directions: Floats, depths: Floats) -> Floats:
    """(points, depths): the grey level that far ahead of the outline, less that as far behind."""
    offsets = np.concatenate([depths, -depths])
    y, x = (roi.outline[:, [axis]] + np.outer(directions[:, axis], offsets) for axis in (0, 1))
    found: Floats = sample(roi.blurred[1], roi.tissue, y, x)
    return found[:, : len(depths)] - found[:, len(depths) :]
