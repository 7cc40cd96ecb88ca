"""The line around a smoothed mask. scikit-image joins its pieces in Python, which is slow."""

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.radiomics.kernels.compiling import kernel
from thyroflow.tasks.ultrasound.canvas import Plane

_LEVEL = 0.5


@kernel("f8[:, ::1](f4[:, ::1])")
def longest_contour(plane: Plane) -> Floats:
    """(points, yx) of the longest closed line at height 0.5, from its lowest row.

    The plane must lie under that height along its border. The walk goes from one pair of a high
    and a low pixel to the next, and high pixels that touch only at a corner are kept apart.
    """
    longest = np.empty((0, 2))
    walked = np.zeros(plane.shape, np.bool_)
    for row in range(plane.shape[0] - 2, 0, -1):
        for column in range(plane.shape[1] - 2, 0, -1):
            if plane[row, column] <= _LEVEL or plane[row + 1, column] > _LEVEL:
                continue
            line = []
            # The high pixel, and the step from it to the low one.
            y, x, dy, dx = row, column, 1, 0
            while not (dy == 1 and walked[y, x]):
                walked[y, x] |= dy == 1
                high, low = np.float64(plane[y, x]), np.float64(plane[y + dy, x + dx])
                part = (high - _LEVEL) / (high - low)
                line.append((y + part * dy, x + part * dx))
                if plane[y + dx, x - dy] <= _LEVEL:
                    dy, dx = dx, -dy
                elif plane[y + dx + dy, x - dy + dx] <= _LEVEL:
                    y, x = y + dx, x - dy
                else:
                    y, x, dy, dx = y + dx + dy, x - dy + dx, -dx, dy
            if len(line) > len(longest):
                longest = np.array(line)
    return longest
