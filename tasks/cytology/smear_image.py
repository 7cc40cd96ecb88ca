"""A piece of a smear, in the forms that segmentation and measurement look at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from thyroflow.tasks.cytology import pixel_loops
from thyroflow.tasks.cytology.outlines import Floats, Outlines, Points, xy
from thyroflow.tasks.cytology.working_scale import NETWORK_STEP_PX
from thyroflow.tasks.images.pictures import Colour, Rgb

FLARE = 30
"""Grey levels added before a logarithm, so that noise in the darkest pixels makes no edges."""

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class SmearImage:
    """Positions count from the centre of the first pixel, on either grid."""

    pixels: Rgb
    """At the working scale."""
    glass: Colour

    @cached_property
    def coarse(self) -> Rgb:
        """On the network's grid."""
        return np.asarray(Image.fromarray(self.pixels).reduce(NETWORK_STEP_PX))

    def light(self, colours: NDArray[Any]) -> Plane:
        """The share of red and green light that passes. Nuclear stains absorb both."""
        light: Plane = np.add(colours[..., 0], colours[..., 1], dtype=np.float32) + 2 * FLARE
        light /= self.glass[0] + self.glass[1] + 2 * FLARE
        return light

    def paint(self, outlines: Outlines) -> NDArray[np.int32]:
        """Labels from 1. A pixel goes to the first outline that holds it."""
        labels: NDArray[np.int32] = pixel_loops.paint(xy(outlines.points), *self.pixels.shape[:2])
        return labels

    def holds(self, points: Points) -> NDArray[np.bool_]:
        down, across = (np.array(self.pixels.shape[:2]) - 1) / 2
        within = abs(points.real - across) <= across
        held: NDArray[np.bool_] = within & (abs(points.imag - down) <= down)
        return held


_CENTRE = (1 + 1j) * (NETWORK_STEP_PX - 1) / 2


def to_coarse(points: Points) -> Points:
    return (points - _CENTRE) / NETWORK_STEP_PX


def from_coarse(points: Points) -> Points:
    return points * NETWORK_STEP_PX + _CENTRE


def between(plane: Plane, points: Points) -> Floats:
    """The plane's values, interpolated."""
    places = [points.imag, points.real]
    values: Floats = ndimage.map_coordinates(plane, places, float, order=1, mode="nearest")
    return values


def nearest(image: NDArray[Any], points: Points) -> NDArray[Any]:
    rows = np.rint(points.imag).astype(int).clip(0, image.shape[0] - 1)
    columns = np.rint(points.real).astype(int).clip(0, image.shape[1] - 1)
    values: NDArray[Any] = image[rows, columns]
    return values
