"""A nodule as the user gave it, by a mask or a box: its pixels and the line around them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask
from skimage.measure import find_contours

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.outline import Point
from thyroflow.tasks.ultrasound.filters import smoothed

POINTS = 256
MIN_SIDE_PX = 6
MAX_SIDE_PX = 2_500
_STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Nodule:
    mask: Bools
    """(y, x), as large as the picture."""
    outline: Floats
    """(POINTS, yx), evenly spaced. Whole numbers are the centres of pixels."""
    notes: tuple[str, ...] = ()

    @property
    def centre(self) -> tuple[float, float]:
        y, x = self.outline.mean(axis=0)
        return float(y), float(x)


def from_box(box: tuple[float, ...], shape: tuple[int, int]) -> Nodule:
    """The ellipse inside (xmin, ymin, xmax, ymax), measured from the picture's top left corner."""
    named = f"The box (xmin, ymin, xmax, ymax) = ({', '.join(f'{edge:g}' for edge in box)})"
    low, high = np.array(box[1::-1]), np.array(box[:1:-1])
    if (high <= low).any():
        raise CaseError(f"{named} has no area. xmax must exceed xmin, and ymax must exceed ymin.")
    area = np.prod(high - low)
    low, high = low.clip(0, shape), high.clip(0, shape)
    inside = np.prod(high - low) / area
    if inside <= 0.5:
        raise CaseError(
            f"{named} lies mostly outside the picture of {shape[1]} × {shape[0]} pixels. "
            "Give it in this picture's pixels."
        )
    check_size(named, high - low, "pixels")
    centre, half = (low + high) / 2 - 0.5, (high - low) / 2
    box_px = tuple(slice(int(a), int(np.ceil(b))) for a, b in zip(low, high, strict=True))
    y, x = ((np.arange(s.start, s.stop) - centre[i]) / half[i] for i, s in enumerate(box_px))
    mask = np.zeros(shape, bool)
    mask[box_px] = x**2 <= 1 - y[:, None] ** 2
    angles = np.linspace(0, 2 * np.pi, 2 * POINTS, endpoint=False)
    ring = centre + half * np.column_stack([np.sin(angles), np.cos(angles)])
    notes = ("The box was clipped to the picture.",) if inside < 1 else ()
    return Nodule(mask, evenly_spaced(ring), notes)


def from_mask(mask: Bools, name: str) -> Nodule:
    """The largest piece of the mask, with its holes filled. A split screen has two pieces."""
    rows, columns = bounds(mask)
    piece = np.pad(mask[rows, columns], 2)
    labels, count = ndimage.label(piece, np.ones((3, 3)))
    areas = np.bincount(labels[piece])[1:]
    if count > 1:
        piece = labels == areas.argmax() + 1
    piece = ndimage.label(~piece)[0] != 1
    largest = np.zeros_like(mask)
    largest[rows, columns] = piece[2:-2, 2:-2]
    named = f"The nodule in {name}"
    check_size(named, np.array([side.stop - side.start for side in bounds(largest)]), "pixels")
    # Smoothing takes out the staircase of pixels, which would add 5% to the perimeter.
    contours = find_contours(smoothed(piece.astype(np.float32), 1), 0.5)
    line = max(contours, key=len, default=np.empty((0, 2)))[:-1]
    if enclosed_area(line) < areas.max() / 2:
        raise CaseError(f"{named} is only a thin line. Close the outline, or fill it.")
    pieces = np.count_nonzero(areas > _STRAY_SHARE * areas.max())
    notes = (f"The mask has {pieces} separate outlines; the largest was measured.",)
    outline = evenly_spaced(line) + np.array([rows.start, columns.start]) - 2
    return Nodule(largest, outline, notes if pieces > 1 else ())


def from_polygon(polygon: Sequence[Point], shape: tuple[int, int]) -> Nodule:
    if not (mask := filled(polygon, shape)).any():
        raise CaseError("The polygon lies outside the picture. Give it in this picture's pixels.")
    return from_mask(mask, "the polygon")


def filled(polygon: Sequence[Point], shape: tuple[int, int]) -> Bools:
    """The pixels whose centres lie inside."""
    mask: Bools = polygon2mask(shape, np.array(polygon)[:, ::-1] - 0.5)
    return mask


def boxed(nodule: Nodule) -> Nodule:
    """The nodule as if just its box had been drawn."""
    rows, columns = bounds(nodule.mask)
    box = columns.start, rows.start, columns.stop, rows.stop
    return replace(from_box(box, nodule.mask.shape), notes=nodule.notes)


def check_size(named: str, sides: Floats, unit: str) -> None:
    if sides.min() < MIN_SIDE_PX or sides.max() > MAX_SIDE_PX:
        raise CaseError(
            f"{named} is {sides[1]:.4g} × {sides[0]:.4g} {unit}, and each side must be from "
            f"{MIN_SIDE_PX} to {MAX_SIDE_PX:,}. Check the outline and its units."
        )


def bounds(mask: Bools) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def steps(outline: Floats) -> Floats:
    """From each point to the next."""
    return np.concatenate([outline[1:], outline[:1]]) - outline


def length(outline: Floats) -> float:
    return float(np.hypot(*steps(outline).T).sum())


def enclosed_area(outline: Floats) -> float:
    return abs(_signed_area(outline))


def evenly_spaced(line: Floats) -> Floats:
    """A closed line as POINTS points, running clockwise on the screen."""
    line = line if _signed_area(line) > 0 else line[::-1]
    along = np.concatenate([[0], np.hypot(*steps(line).T).cumsum()])
    wanted = np.arange(POINTS) * along[-1] / POINTS
    return np.column_stack([np.interp(wanted, along, np.append(axis, axis[0])) for axis in line.T])


def _signed_area(outline: Floats) -> float:
    (y, x), (dy, dx) = outline.T, steps(outline).T
    return float(x @ dy - y @ dx) / 2
