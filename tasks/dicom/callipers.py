"""Where on a whole ultrasound screen the sonographer placed callipers."""

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.images.pictures import Rgb

Point = tuple[int, int]
"""(x, y) of a pixel."""

_DARKEST_INK = 150
_UNEVEN = 100
_STAND_OUT = 35
_LONGEST_ARM_PX = 14
_APART_PX = 8
_AROUND_PX = 16
_BLACK = 6
_CROSSES = (
    # An arm's direction, its first and last step, and where the gap beside it is.
    ((1, 0), 1, 3, (2, 2)),  # thin +
    ((1, 0), 1, 4, (3, 3)),  # bold +
    ((1, 0), 2, 4, (2, 2)),  # + with a hollow centre
    ((1, 1), 1, 3, (0, 3)),  # ×
    ((1, 1), 2, 4, (0, 4)),  # × with a hollow centre
)


def find_callipers(pixels: Rgb) -> list[Point]:
    """The centres of the crosses that lie on tissue, from the top down.

    A measurement's legend repeats its cross on the black screen, and so do letters.
    """
    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    shade = np.pad(brightest, _AROUND_PX).astype(np.int16)
    bright = np.nonzero(shade >= _DARKEST_INK)
    found = sorted(each for cross in _CROSSES for each in _crosses(shade, bright, *cross))
    centres: list[Point] = []
    for _, x, y in found:
        if all(max(abs(x - u), abs(y - v)) > _APART_PX for u, v in centres):
            centres.append((x, y))
    placed = [(x - _AROUND_PX, y - _AROUND_PX) for x, y in centres if _on_tissue(shade, x, y)]
    return sorted(placed, key=lambda point: point[::-1])


def _crosses(
    shade: NDArray[np.int16],
    bright: tuple[NDArray[np.intp], ...],
    arm: Point,
    first: int,
    last: int,
    gap: Point,
) -> list[tuple[int, int, int]]:
    """Four even arms with darker gaps between: minus the contrast, x and y."""
    y, x = bright[0] - 2 * arm[0], bright[1] - 2 * arm[1]
    gaps = np.max([shade[y + dy, x + dx] for dy, dx in _turns(gap)], axis=0)
    likely = shade[bright] - gaps >= _STAND_OUT
    y, x, gaps = y[likely], x[likely], gaps[likely]
    steps = range(first, _LONGEST_ARM_PX + 1)
    rays = np.array([[shade[y + n * dy, x + n * dx] for n in steps] for dy, dx in _turns(arm)])
    arms = rays[:, : last - first + 1]
    darkest = arms.min(axis=(0, 1))
    # Where a ruler or a body mark crosses a bright band, the lines run on.
    endless = (rays.min(axis=1) > (darkest + gaps) / 2).sum(axis=0) > 1
    contrast = darkest - gaps
    fits = (contrast >= _STAND_OUT) & (arms.max(axis=(0, 1)) - darkest <= _UNEVEN) & ~endless
    return list(zip((-contrast[fits]).tolist(), x[fits].tolist(), y[fits].tolist(), strict=True))


def _turns(step: Point) -> list[Point]:
    dy, dx = step
    return [(dy, dx), (dx, -dy), (-dy, -dx), (-dx, dy)]


def _on_tissue(shade: NDArray[np.int16], x: int, y: int) -> bool:
    top, left = max(y - _AROUND_PX, 0), max(x - _AROUND_PX, 0)
    return bool(np.median(shade[top : y + _AROUND_PX + 1, left : x + _AROUND_PX + 1]) > _BLACK)
