"""Nuclei as polygons with the same number of vertices."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.cytology.working_scale import VERTICES
from thyroflow.tasks.slides.box import Box

Floats = NDArray[np.float64]
Points = NDArray[np.complex128]
"""x + iy"""


@dataclass(frozen=True)
class Outlines:
    points: Points
    """(nuclei, vertices), turning from x towards y."""

    @classmethod
    def of(cls, rings: Iterable[Points]) -> Self:
        """From closed rings of any length and direction, with vertices evenly spaced."""
        points = []
        for ring in rings:
            if enclosed(ring) < 0:
                ring = ring[::-1]
            along = np.append(0, abs(np.diff(ring)).cumsum())
            points.append(np.interp(np.arange(VERTICES) * along[-1] / VERTICES, along, ring))
        return cls(np.array(points, complex).reshape(-1, VERTICES))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Outlines":
        return Outlines(self.points[rows])

    @cached_property
    def normals(self) -> Points:
        """(nuclei, vertices): unit steps outwards."""
        tangents = np.roll(self.points, -1, axis=1) - np.roll(self.points, 1, axis=1)
        normals: Points = -1j * tangents / np.abs(tangents).clip(1e-9)
        return normals

    @cached_property
    def area(self) -> Floats:
        area: Floats = self._wedges.sum(axis=1)
        return area

    @property
    def radius(self) -> Floats:
        """Of the circle with the same area."""
        return np.sqrt(self.area / np.pi)

    @cached_property
    def centroids(self) -> Points:
        first = self.points[:, :1]
        middles = (self.points + np.roll(self.points, -1, axis=1) - 2 * first) / 3
        centroids: Points = first[:, 0] + (self._wedges * middles).sum(axis=1) / self.area
        return centroids

    @cached_property
    def spokes(self) -> Points:
        """(nuclei, vertices): from the centroid to each point."""
        return self.points - self.centroids[:, None]

    @cached_property
    def perimeter(self) -> Floats:
        """Crofton's formula over all directions, which for a polygon is its length."""
        length: Floats = np.abs(self.points - np.roll(self.points, 1, axis=1)).sum(axis=1)
        return length

    @property
    def circularity(self) -> Floats:
        return 4 * np.pi * self.area / self.perimeter**2

    @cached_property
    def ellipse(self) -> tuple[Floats, Floats, Floats]:
        """Semi-major axis, semi-minor axis and angle of the ellipse with the same moments."""
        one, other = self.spokes, np.roll(self.spokes, -1, axis=1)
        weights = (one.conj() * other).imag / (12 * self.area[:, None])
        # The sum of the two variances, and their difference turned by twice the angle.
        both = (weights * (abs(one) ** 2 + abs(other) ** 2 + (one * other.conj()).real)).sum(axis=1)
        excess = (weights * (one**2 + other**2 + one * other)).sum(axis=1)
        major, minor = (np.sqrt(2 * (both + s * abs(excess)).clip(1e-9)) for s in (1, -1))
        return major, minor, np.angle(excess) / 2

    def smoothed(self, sigma: float) -> "Outlines":
        """By a Gaussian along each outline that spares its first harmonic, so none shrinks."""
        harmonics = np.fft.fftfreq(VERTICES, 1 / VERTICES)
        turn = 2 * np.pi * sigma / self.perimeter[:, None]
        gain = np.exp(-(turn**2) * (harmonics**2 - 1).clip(0) / 2)
        return Outlines(np.fft.ifft(np.fft.fft(self.points) * gain))

    @cached_property
    def _wedges(self) -> Floats:
        spokes = self.points - self.points[:, :1]
        wedges: Floats = (spokes.conj() * np.roll(spokes, -1, axis=1)).imag / 2
        return wedges


def enclosed(ring: Points) -> float:
    """A closed ring's area, negative if it turns from y towards x."""
    return float(np.vdot(ring[:-1] - ring[0], ring[1:] - ring[0]).imag / 2)


def window_holds(box: Box, points: Points) -> NDArray[np.bool_]:
    x, y = points.real, points.imag
    return (box.left <= x) & (x < box.right) & (box.top <= y) & (y < box.bottom)


def xy(points: Points) -> Floats:
    """(..., 2)"""
    return np.stack([points.real, points.imag], axis=-1)
