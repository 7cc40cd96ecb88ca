"""A window of the picture on the working grid, in grey, with what is not tissue marked off."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.images.pictures import Rgb
from thyroflow.tasks.ultrasound.callipers import find_marks, paint_over
from thyroflow.tasks.ultrasound.colour import grey_and_coloured
from thyroflow.tasks.ultrasound.field_of_view import field_of_view

Plane = NDArray[np.float32]
"""(y, x) on the working grid."""


@dataclass(frozen=True)
class WorkingGrid:
    """Square working pixels laid over a window of the picture, from its top left corner."""

    window: tuple[slice, slice]
    zoom: tuple[float, float]
    """Working pixels per picture pixel, as (y, x)."""

    def place(self, points: Floats) -> Floats:
        """(points, yx) of the picture, on this grid."""
        corner = np.array([side.start for side in self.window])
        placed: Floats = (points - corner + 0.5) * self.zoom - 0.5
        return placed

    def resample(self, values: NDArray[Any]) -> Plane:
        """`values` fills the window. Shrinking averages, so that speckle does not alias."""
        values = np.ascontiguousarray(values, np.float32)
        if self.zoom == (1, 1):
            return values
        height, width = (max(1, int(n * z)) for n, z in zip(values.shape, self.zoom, strict=True))
        right = min(width / self.zoom[1], values.shape[1])
        bottom = min(height / self.zoom[0], values.shape[0])
        picture = Image.fromarray(values)
        return np.array(
            picture.resize((width, height), Image.Resampling.BILINEAR, (0, 0, right, bottom))
        )

    def resample_mask(self, mask: Bools, share: float = 0.5) -> Bools:
        """The working pixels of which `mask` covers at least `share`."""
        return np.ascontiguousarray(mask) if self.zoom == (1, 1) else self.resample(mask) >= share


@dataclass(frozen=True)
class Canvas:
    grey: Plane
    """0 to 255, with marks painted over."""
    field: Bools
    """False on the screen's border."""
    marks: Bools
    coloured: Bools
    """In the picture's own pixels, unlike the rest."""
    skin_row: float
    """Above the window it is negative."""

    @classmethod
    def of(cls, pixels: Rgb, grid: WorkingGrid) -> Self:
        grey, coloured = grey_and_coloured(pixels, grid.window)
        marks = find_marks(grey, coloured)
        field, skin_row = field_of_view(pixels, grid.window)
        return cls(
            grid.resample(paint_over(grey, marks)),
            grid.resample_mask(field),
            grid.resample_mask(marks, share=0.1),
            coloured,
            float(grid.place(np.array([skin_row - 0.5, 0]))[0]),
        )
