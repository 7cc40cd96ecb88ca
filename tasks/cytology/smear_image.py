"""A piece of a smear, in the forms that segmentation looks at."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.cytology import edge_tracing
from thyroflow.tasks.cytology.outlines import Floats, Outlines, Points, xy
from thyroflow.tasks.images.pictures import Colour, Rgb

FLARE = 30
"""Grey levels added before a logarithm, so that noise in the darkest pixels makes no edges."""

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class SmearImage:
    pixels: Rgb
    glass: Colour
    light: Plane
    """The share of red and green light that passes, smoothed. Nuclear stains absorb both."""
    darkness: Plane
    """The optical density of `light`."""

    @classmethod
    def of(cls, pixels: Rgb, glass: Colour) -> Self:
        light = np.add(pixels[..., 0], pixels[..., 1], dtype=np.float32) + 2 * FLARE
        light /= glass[0] + glass[1] + 2 * FLARE
        light = ndimage.gaussian_filter(light, 1, mode="nearest", truncate=3)
        return cls(np.ascontiguousarray(pixels), glass, light, -np.log10(light))

    def paint(self, outlines: Outlines, overlap: float = 1) -> NDArray[np.int32]:
        """Labels from 1. A pixel goes to the first outline that holds it."""
        labels: NDArray[np.int32] = edge_tracing.paint(
            xy(outlines.centres), np.ascontiguousarray(outlines.radii), *self.light.shape, overlap
        )
        return labels.reshape(self.light.shape)

    def holds(self, points: Points) -> NDArray[np.bool_]:
        height, width = self.light.shape
        across, down = abs(points.real - (width - 1) / 2), abs(points.imag - (height - 1) / 2)
        held: NDArray[np.bool_] = (across <= (width - 1) / 2) & (down <= (height - 1) / 2)
        return held


def between(plane: Plane, points: Points) -> Floats:
    """The plane's values, interpolated."""
    values: Floats = edge_tracing.sample(plane, points.real.flatten(), points.imag.flatten())
    return values.reshape(points.shape)


def nearest(image: NDArray[Any], points: Points) -> NDArray[Any]:
    rows = np.rint(points.imag).astype(int).clip(0, image.shape[0] - 1)
    columns = np.rint(points.real).astype(int).clip(0, image.shape[1] - 1)
    values: NDArray[Any] = image[rows, columns]
    return values
