"""Nuclei as polygons, each given by its radius along evenly spaced rays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Points = NDArray[np.complex128]
"""x + iy"""


@dataclass(frozen=True)
class Outlines:
    centres: Points
    """(nuclei,): where the rays start."""
    radii: Floats
    """(nuclei, rays), turning from x towards y."""

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Outlines":
        return Outlines(self.centres[rows], self.radii[rows])

    @property
    def directions(self) -> Points:
        rays = self.radii.shape[1]
        directions: Points = np.exp(2j * np.pi * np.arange(rays) / rays)
        return directions

    @cached_property
    def points(self) -> Points:
        """(nuclei, rays)"""
        return self.centres[:, None] + self.radii * self.directions

    @cached_property
    def normals(self) -> Points:
        """(nuclei, rays): unit steps outwards."""
        tangents = np.roll(self.points, -1, axis=1) - np.roll(self.points, 1, axis=1)
        normals: Points = -1j * tangents / np.abs(tangents)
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
        spokes = self.radii * self.directions
        middles = (spokes + np.roll(spokes, -1, axis=1)) / 3
        centroids: Points = self.centres + (self._wedges * middles).sum(axis=1) / self.area
        return centroids

    @cached_property
    def spokes(self) -> Points:
        """(nuclei, rays): from the centroid to each point."""
        return self.points - self.centroids[:, None]

    @property
    def perimeter(self) -> Floats:
        """Crofton's formula over all directions, which for a polygon is its length."""
        length: Floats = np.abs(self.points - np.roll(self.points, 1, axis=1)).sum(axis=1)
        return length

    @cached_property
    def ellipse(self) -> tuple[Floats, Floats, Floats]:
        """Semi-major axis, semi-minor axis and angle of the ellipse with the same moments."""
        one, other = self.spokes, np.roll(self.spokes, -1, axis=1)
        weights = (one.conj() * other).imag / (12 * self.area[:, None])
        # The sum of the two variances, and their difference turned by twice the angle.
        both = (weights * (abs(one) ** 2 + abs(other) ** 2 + (one * other.conj()).real)).sum(axis=1)
        excess = (weights * (one**2 + other**2 + one * other)).sum(axis=1)
        major, minor = np.sqrt(2 * (both + abs(excess))), np.sqrt(2 * (both - abs(excess)))
        return major, minor, np.angle(excess) / 2

    def recentred(self, rays: int) -> "Outlines":
        """The same shapes, with `rays` rays from their centroids."""
        turns = np.arange(rays) * 2 * np.pi / rays
        radii = [np.interp(turns, np.angle(s), abs(s), period=2 * np.pi) for s in self.spokes]
        return Outlines(self.centroids, np.reshape(radii, (-1, rays)))

    @cached_property
    def _wedges(self) -> Floats:
        sine = np.sin(2 * np.pi / self.radii.shape[1])
        wedges: Floats = self.radii * np.roll(self.radii, -1, axis=1) * sine / 2
        return wedges


def xy(points: Points) -> Floats:
    """(..., 2)"""
    return np.stack([points.real, points.imag], axis=-1)
