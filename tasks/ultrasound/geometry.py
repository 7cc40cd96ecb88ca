"""Size, shape, orientation and the lobes of the margin, all from the outline alone."""

import numpy as np
from scipy.signal import find_peaks
from scipy.spatial import ConvexHull

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.ultrasound.outline import enclosed_area, evenly_spaced, length, steps
from thyroflow.tasks.ultrasound.roi import Unit
from thyroflow.tasks.ultrasound.values import Values

_SPICULE_HARMONIC = 8
_SMOOTH_ENERGY = 0.02**2
"""Added to the radius's variance, or a smooth outline's share would be noise over noise."""
_DECIMALS = 4
"""Past these an ellipse differs from the next only by how it was sampled."""


def geometry(outline: Floats, unit: Unit) -> Values:
    outline = outline * unit.per_pixel
    area, perimeter = enclosed_area(outline), length(outline)
    hull = outline[ConvexHull(outline).vertices]
    height, width = np.ptp(outline, axis=0)
    centre, moments = _moments(outline)
    (minor, major), axes = np.linalg.eigh(moments)
    eccentricity = np.sqrt(1 - minor / major)
    angle = np.degrees(np.arctan2(*np.abs(axes[:, 1])))
    # With the fitted ellipse made a circle, being tall or flat is not mistaken for a lobe.
    rounded = evenly_spaced((outline - centre) @ axes / np.sqrt([minor, major]))
    values = {
        f"size_area_{unit.name}2": area,
        f"size_equivalent_diameter_{unit.name}": 2 * np.sqrt(area / np.pi),
        f"size_height_{unit.name}": height,
        f"size_width_{unit.name}": width,
        "size_solidity": area / enclosed_area(hull),
        "shape_convexity": length(hull) / perimeter,
        "shape_compactness": 4 * np.pi * area / perimeter**2,
        "shape_rectangularity": area / smallest_rectangle(hull),
        "orientation_eccentricity": eccentricity,
        "orientation_angle_deg": angle if eccentricity > 0.05 else np.nan,
        "orientation_height_over_width": height / width,
        **_lobes(np.hypot(*rounded.T)),
    }
    return {name: round(float(value), _DECIMALS) for name, value in values.items()}


def smallest_rectangle(hull: Floats) -> float:
    """Its area. One of its sides lies along an edge of the hull."""
    edges = steps(hull)
    along, across = np.ptp(hull @ edges.T, axis=0), np.ptp(hull @ (edges[:, ::-1] * [1, -1]).T, 0)
    return float((along * across / (edges**2).sum(axis=1)).min())


def _lobes(radius: Floats) -> Values:
    radius = radius / radius.mean() - 1
    spectrum = np.fft.rfft(radius)
    fine = np.fft.irfft(np.where(np.arange(len(spectrum)) >= _SPICULE_HARMONIC, spectrum, 0))
    # Opened at its lowest point, the closed curve has no peak at either end.
    opened = np.append(np.roll(radius, -radius.argmin()), radius.min())
    prominences = find_peaks(opened, prominence=0.02)[1]["prominences"]
    return {
        "margin_spiculation": fine.var() / (radius.var() + _SMOOTH_ENERGY),
        "margin_extreme_points": 2 * len(prominences),
        "margin_lobules": np.count_nonzero(prominences >= 0.08),
        "margin_moment_difference": np.mean(radius**4) ** 0.25 - radius.std(),
        "margin_roughness": np.abs(np.diff(opened)).sum() / (2 * np.pi),
    }


def _moments(outline: Floats) -> tuple[Floats, Floats]:
    """The centroid and covariance of the enclosed area, summed over triangles."""
    origin = outline.mean(axis=0)
    a = outline - origin
    b = np.roll(a, -1, axis=0)
    weights = a[:, 1] * b[:, 0] - a[:, 0] * b[:, 1]
    weights /= weights.sum()
    centre = weights @ (a + b) / 3
    second = sum((corner.T * weights) @ corner for corner in (a, b, a + b)) / 12
    return origin + centre, second - np.outer(centre, centre)
