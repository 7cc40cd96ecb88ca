"""Callipers, their numbers and their dotted lines, burnt into the picture.

An echo is smeared sideways by the beam and varies from pixel to pixel. Ink is even, and its
strokes are thin in every direction. So a cross or an upright stroke proves that there is ink and
tells its shade, and the rest of the drawing is found from there.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.radiomics.kernels.compiling import inner, kernel

Grey = NDArray[np.uint8]
Pair = tuple[int, int]

_DARKEST_INK = 150
_UNEVEN = 45
"""Grey levels by which JPEG makes a stroke vary along its length."""
_STAND_OUT = 35
_SHARP = 60
_LABEL_REACH_PX = 24
_ASIDE_PX = 5
_MAX_CALLIPERS = 32
_PAD = 8
_CROSSES = (
    # An arm's direction, the first and last step along it, and where the gap beside it is.
    (1, 0, 0, 3, 2, 2),  # thin +
    (1, 0, 0, 5, 3, 3),  # bold +
    (1, 0, 2, 4, 2, 2),  # + with a hollow centre
    (1, 1, 0, 3, 0, 3),  # ×
)


def find_marks(grey: Grey, coloured: Bools) -> Bools:
    """The drawn pixels, and two more around them, where JPEG rings."""
    padded = np.pad(grey, _PAD, mode="edge")
    ink = _drawing(padded)[_PAD:-_PAD, _PAD:-_PAD] | coloured
    marks: Bools = ndimage.maximum_filter(ink, 5) if ink.any() else ink
    return marks


@kernel("f4[:, ::1](u1[:, ::1], b1[:, ::1])")
def paint_over(grey: Grey, marks: Bools) -> NDArray[np.float32]:
    """Each marked pixel becomes the mean of the nearest unmarked ones, so no filter sees ink."""
    painted = grey.astype(np.float32)
    height, width = grey.shape
    for y in range(height):
        for x in range(width):
            if not marks[y, x]:
                continue
            total, count = 0.0, 0.0
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
                for step in range(1, 16):
                    v, u = y + step * dy, x + step * dx
                    if 0 <= v < height and 0 <= u < width and not marks[v, u]:
                        total, count = total + grey[v, u] / step, count + 1 / step
                        break
            if count:
                painted[y, x] = total / count
    return painted


@inner
def _proofs(grey: Grey) -> list[Pair]:
    """A pixel of each upright stroke, and of each arm of each cross."""
    found = []
    for y in range(_PAD, grey.shape[0] - _PAD):
        for x in range(_PAD, grey.shape[1] - _PAD):
            if grey[y, x] < _DARKEST_INK:
                continue
            if _is_stroke(grey, y, x):
                found.append((y, x))
            for dy, dx, first, last, gy, gx in _CROSSES:
                v, u = y - 2 * dy, x - 2 * dx
                if _is_cross(grey, v, u, (dy, dx), (first, last), (gy, gx)):
                    for ay, ax in ((dy, dx), (-dy, -dx), (dx, -dy), (-dx, dy)):
                        found.append((v + 2 * ay, u + 2 * ax))
    return found


@inner
def _is_stroke(grey: Grey, y: int, x: int) -> bool:
    """Seven pixels tall and at most five wide, which no round focus is."""
    shade = np.int32(grey[y, x])
    for v in range(y - 3, y + 4):
        beside = max(grey[v, x - 3], grey[v, x + 3])
        if beside > shade - _SHARP or abs(grey[v, x] - shade) > _UNEVEN // 2:
            return False
    return True


@inner
def _is_cross(grey: Grey, y: int, x: int, arm: Pair, span: Pair, gap: Pair) -> bool:
    """Four even arms, with darker tissue in the gaps between. Both turn by right angles."""
    (dy, dx), (gy, gx) = arm, gap
    shade = np.int32(grey[y + 2 * dy, x + 2 * dx])
    darkest, around = shade, np.int32(0)
    for _ in range(4):
        around = max(around, np.int32(grey[y + gy, x + gx]))
        if around > darkest - _STAND_OUT:
            return False
        for step in range(span[0], span[1] + 1):
            darkest = min(darkest, np.int32(grey[y + step * dy, x + step * dx]))
        dy, dx, gy, gx = dx, -dy, gx, -gy
    return bool(darkest >= max(shade - _UNEVEN, around + _STAND_OUT))


@inner
def _relief(grey: Grey, y: int, x: int, dy: int, dx: int) -> int:
    """How far a pixel stands above both of its neighbours at that offset."""
    return int(np.int32(grey[y, x]) - np.int32(max(grey[y + dy, x + dx], grey[y - dy, x - dx])))


@inner
def _anchors(proofs: list[Pair]) -> list[Pair]:
    """One proof for each calliper."""
    anchors = proofs[:1]
    for y, x in proofs:
        nearest = min([max(abs(y - v), abs(x - u)) for v, u in anchors])
        if nearest > _PAD and len(anchors) < _MAX_CALLIPERS:
            anchors.append((y, x))
    return anchors


@inner
def _is_between(y: int, x: int, anchors: list[Pair]) -> bool:
    """Whether a dotted line from one calliper to another could pass here."""
    for v0, u0 in anchors:
        for v1, u1 in anchors:
            within = (y - v0) * (y - v1) + (x - u0) * (x - u1) < 0
            aside = abs((y - v0) * (u1 - u0) - (x - u0) * (v1 - v0))
            if within and aside <= _ASIDE_PX * np.hypot(v1 - v0, u1 - u0):
                return True
    return False


@inner
def _is_glyph(grey: Grey, y: int, x: int, darkest: float) -> bool:
    """Whether the patch of ink around a pixel is tall and mostly empty, unlike a solid focus."""
    reach = _LABEL_REACH_PX
    seen = np.zeros((2 * reach + 1, 2 * reach + 1), np.bool_)
    seen[reach, reach] = True
    top, bottom, left, right, count, stack = y, y, x, x, 0, [(y, x)]
    while stack:
        v0, u0 = stack.pop()
        top, bottom, left, right = min(top, v0), max(bottom, v0), min(left, u0), max(right, u0)
        count += 1
        for v in range(max(v0 - 1, y - reach, 0), min(v0 + 2, y + reach + 1, grey.shape[0])):
            for u in range(max(u0 - 1, x - reach, 0), min(u0 + 2, x + reach + 1, grey.shape[1])):
                if grey[v, u] >= darkest and not seen[v - y + reach, u - x + reach]:
                    seen[v - y + reach, u - x + reach] = True
                    stack.append((v, u))
    return bottom - top >= 5 and count < 0.6 * (bottom - top + 1) * (right - left + 1)


@kernel("b1[:, ::1](u1[:, ::1])")
def _drawing(grey: Grey) -> Bools:
    """The proofs, the labels beside them, the dots between them, and thin ink joined to those."""
    height, width = grey.shape
    ink = np.zeros((height, width), np.bool_)
    stack = _proofs(grey)
    if not stack:
        return ink
    anchors, shade = _anchors(stack), np.sort(np.array([grey[y, x] for y, x in stack]))
    full = np.int32(shade[len(shade) // 2])
    thin = np.zeros((height, width), np.bool_)
    for y in range(_PAD, height - _PAD):
        for x in range(_PAD, width - _PAD):
            fading = full - np.int32(grey[y, x])
            # JPEG dims a dot more than a stroke.
            if fading > 2 * _UNEVEN:
                continue
            is_dot = min(_relief(grey, y, x, 0, 2), _relief(grey, y, x, 2, 0)) >= _SHARP
            if is_dot and (fading <= _UNEVEN // 4 or _is_between(y, x, anchors)):
                stack.append((y, x))
            if fading > _UNEVEN:
                continue
            upright = max(_relief(grey, y, x, 0, 3), _relief(grey, y, x, 3, 0))
            slanted = max(_relief(grey, y, x, 3, 3), _relief(grey, y, x, 3, -3))
            thin[y, x] = max(upright, slanted) >= _STAND_OUT
            if (
                upright >= _SHARP
                and min([max(abs(y - v), abs(x - u)) for v, u in anchors]) <= _LABEL_REACH_PX
                and _is_glyph(grey, y, x, full - _UNEVEN)
            ):
                stack.append((y, x))
    while stack:
        y, x = stack.pop()
        ink[y, x] = True
        for v in range(y - 1, y + 2):
            for u in range(x - 1, x + 2):
                if thin[v, u] and not ink[v, u]:
                    ink[v, u] = True
                    stack.append((v, u))
    return ink
