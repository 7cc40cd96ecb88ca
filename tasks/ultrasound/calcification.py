"""Bright foci inside the nodule."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import pdist

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.ultrasound.canvas import Plane
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.values import Values, known, prefixed

_DEVIATIONS = 4.0
_MIN_DETAIL = 24.0
"""Grey levels. In an even nodule, four deviations are too few to see."""
_MIN_AREA_PX = 3
_MICRO_MM = 1.0


@dataclass(frozen=True)
class Foci:
    """The foci within `Roi.box`."""

    labels: NDArray[np.int32]
    """(y, x): 0 between the foci, and a number of its own in each."""
    y: Ints
    x: Ints
    number: Ints
    """For each of their pixels: where it is, and its focus counted from 0."""


def find_foci(roi: Roi) -> Foci:
    """The details of wavelet levels 2 to 4 add up to the picture without speckle or background.

    A focus stands out in them, is brighter than most of the tissue around the nodule, and ends at
    half its height. One that reaches the outline may be gland or capsule that strays inside, so it
    must be brighter than nearly all of that tissue.
    """
    box = roi.box
    inside, smooth = roi.inside[box], roi.blurred[1][box]
    detail = smooth - roi.blurred[4][box]
    low, middle, high = _percentiles(detail, inside, (25, 50, 75))
    threshold = max(middle + _DEVIATIONS * (high - low) / 1.349, _MIN_DETAIL)
    (base,) = _percentiles(smooth, inside, (50,))
    bright, brightest = _percentiles(roi.blurred[1], roi.surround, (75, 98))

    raised = inside & (detail > threshold / 3) & (smooth > base)
    spots, count = ndimage.label(raised)
    y, x = np.divmod(np.flatnonzero(raised), raised.shape[1])
    spot, grey = spots[y, x], smooth[y, x]
    heights = np.zeros(count + 1, np.float32)
    np.maximum.at(heights, spot, np.where(detail[y, x] > threshold, grey, 0))
    own = grey >= (heights[spot] + base) / 2
    on_outline = np.bincount(spot[own & (roi.distance[box][y, x] > -1)], minlength=count + 1) > 0
    kept = heights > np.where(on_outline, brightest, bright)
    kept &= np.bincount(spot[own], minlength=count + 1) >= _MIN_AREA_PX
    own &= kept[spot]
    spots[y[~own], x[~own]] = 0
    return Foci(spots, y[own], x[own], kept.cumsum()[spot[own]] - 1)


def calcification(roi: Roi) -> Values:
    foci, unit = find_foci(roi), roi.unit
    y, x, number = foci.y, foci.x, foci.number
    pixels = np.bincount(number)
    framed = np.pad(foci.labels > 0, 1)
    sides = sum(~framed[y + dy, x + dx] for dy, dx in ((0, 1), (2, 1), (1, 0), (1, 2)))
    area = pixels.astype(np.float64) * unit.per_pixel**2
    # Crofton: a smooth outline is π/4 of its staircase.
    perimeter = np.bincount(number, sides) * np.pi / 4 * unit.per_pixel
    centres = np.column_stack([np.bincount(number, axis) / pixels for axis in (y, x)])
    apart = known(pdist(centres) * unit.per_pixel)
    values = {
        "count": len(area),
        "area_share": pixels.sum() / len(roi.echoes),
        f"total_area_{unit.name}2": area.sum(),
        f"smallest_area_{unit.name}2": known(area).min(),
        f"largest_area_{unit.name}2": known(area).max(),
        f"total_perimeter_{unit.name}": perimeter.sum(),
        f"area_sd_{unit.name}2": _sd(area),
        f"perimeter_sd_{unit.name}": _sd(perimeter),
        "roundness_sd": _sd(4 * np.pi * area / perimeter**2),
        f"nearest_pair_{unit.name}": apart.min(),
        f"farthest_pair_{unit.name}": apart.max(),
    }
    if unit.name == "mm":
        boxes = filter(None, ndimage.find_objects(foci.labels))
        spans = [max(side.stop - side.start for side in box) for box in boxes]
        small = sum(span * unit.per_pixel <= _MICRO_MM for span in spans)
        values |= {"count_under_1mm": small, "count_over_1mm": len(area) - small}
    return prefixed("calcification", values)


def _percentiles(plane: Plane, region: Bools, percents: tuple[int, ...]) -> list[float]:
    """From every other pixel each way, which is enough on a smoothed plane; 0 without any."""
    ordered = np.sort(plane[::2, ::2][region[::2, ::2]])
    return [float(ordered[p * len(ordered) // 100]) if len(ordered) else 0.0 for p in percents]


def _sd(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan
