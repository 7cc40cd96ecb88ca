"""What speaks for an outline being a nucleus's.

Both scores are log odds. Their weights come from logistic fits on development images, which
docs/methods/cytomorphometry.md lists. Lengths are in pixels of the working scale.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.cytology.outlines import Floats, Outlines
from thyroflow.tasks.cytology.smear_image import FLARE, SmearImage, between, nearest

Terms = Iterator[tuple[float, Floats]]


class NucleusScores:
    def __init__(self, smear: SmearImage, outlines: Outlines) -> None:
        self.smear, self.outlines = smear, outlines
        points, normals = outlines.points, outlines.normals
        rays = points.shape[1]
        inwards, outwards = (between(smear.darkness, points + s * normals) for s in (-1, 1))
        self.edges = np.sort((inwards - outwards) / 2, axis=1)
        self.edge = self.edges.mean(axis=1).clip(1e-4)
        self._within = np.hstack([points - s * outlines.spokes for s in (0.7, 0.45, 0.28, 0.15)])
        within = between(smear.darkness, self._within).clip(1e-3)
        self.darkness, self._dark = np.sort(within, axis=1).T[[5 * rays // 2, 15 * rays // 4]]
        # The middle may be pale, as an inclusion is; the rim of one whole nucleus is not.
        self._pale = np.sort(within[:, 2 * rays :], axis=1)[:, rays // 5]
        self._ring = between(smear.darkness, points + 3 * normals)
        # The darkest quarter of the ring may be a touching neighbour.
        self.surround = np.sort(self._ring, axis=1)[:, : 3 * rays // 4].mean(axis=1)
        self.contrast = (self.darkness - self.surround).clip(1e-3)
        self.stands_out = self.contrast > 0.25 * self.darkness

    def fit(self) -> Floats:
        """Whether this is the right outline of whatever lies here, and of one thing only."""
        return total(self.fit_terms())

    def likeness(self, fit: Floats, near: Sequence[list[int]]) -> Floats:
        """Whether what it outlines is a nucleus, and not blood, colloid or debris."""
        return total(self.likeness_terms(fit, near))

    def is_bounded(self) -> NDArray[np.bool_]:
        """Whether an edge runs along most of it, unlike a piece cut from a larger dark mass."""
        most = self.edges[:, 2 * self.edges.shape[1] // 5] > 0.15 * self.edge
        bounded: NDArray[np.bool_] = most & (self.edge > 0.005) & (self.contrast > 0.035)
        return bounded

    def is_blood(self) -> NDArray[np.bool_]:
        """Whether what it adds to its surroundings is haemoglobin, as over colloid."""
        around = self.outlines.points + 3 * self.outlines.normals
        outer = np.quantile(nearest(self.smear.pixels, around), 0.75, axis=1)
        inner = nearest(self.smear.pixels, self._within).mean(axis=1)
        red, green, blue = np.log10((outer + FLARE) / (inner + FLARE)).T
        blood: NDArray[np.bool_] = (
            (red < 0.42 * green) & (blue > 0.65 * green) & (self.darkness < 0.3)
        )
        return blood

    def fit_terms(self) -> Terms:
        outlines = self.outlines
        major, minor, angle = outlines.ellipse
        turned = outlines.spokes * np.exp(-1j * angle)[:, None]
        reach = np.hypot(turned.real / major[:, None], turned.imag / minor[:, None])
        ahead, behind = (np.roll(outlines.points, shift, axis=1) for shift in (-3, 3))
        chord = (ahead - behind) / abs(ahead - behind)
        waist = ((outlines.points - behind) * chord.conj()).imag.max(axis=1) / outlines.radius
        weakest = self.edges[:, : self.edges.shape[1] // 4].mean(axis=1)
        yield -15.1, np.ones(len(outlines))
        yield 2.7, np.log(outlines.radius)
        yield 0.7, np.log(self.edge)
        yield 3.5, np.log(self.contrast / self.darkness / 0.3).clip(None, 0)
        yield -1.0, np.log(outlines.radius / 18).clip(0)
        yield 9.7, (weakest / self.edge).clip(-0.5, 1)
        yield -2.8, ((self._dark - self.darkness) / self.contrast).clip(0, 2)
        yield -5.1, ((self.darkness - self._pale) / self.contrast).clip(0, 1)
        yield -2.7, np.log(reach.std(axis=1) / reach.mean(axis=1) + 0.02)
        yield -5.9, (waist + 0.1).clip(0, 1)
        yield 2.1, minor / major
        yield -6.4, self._bareness

    def likeness_terms(self, fit: Floats, near: Sequence[list[int]]) -> Terms:
        outlines, smear = self.outlines, self.smear
        colour = nearest(smear.pixels, self._within).mean(axis=1)
        red, green, blue = np.log10(np.add(smear.glass, FLARE) / (colour + FLARE)).T / self.darkness
        around = np.hstack(
            [self._ring, between(smear.darkness, outlines.points + 6 * outlines.normals)]
        )
        blueness = ((red + green) / 2 - blue).clip(-0.2, 0.2)
        clutter = abs(around - np.roll(around, 1, axis=1)).mean(axis=1)
        yield -18.1, np.ones(len(outlines))
        yield 0.2, fit
        yield 1.4, np.log(self.edge)
        yield -3.1, np.log((self.contrast / self.darkness).clip(0.25))
        yield -34.8, self._bareness * (0.2 - blueness)
        yield 5.5, np.log(outlines.radius.clip(0, 18))
        yield -2.1, np.log(clutter / self.contrast + 0.03)
        yield 24.8, blueness
        yield -13.2, (0.92 - smear.holds(outlines.points).mean(axis=1)).clip(0)
        yield -13.1, self._bareness
        yield 5.1, (_against_best(self.darkness, fit, near) + 0.2).clip(-1, 0)
        yield 0.7, fit.clip(None, 0) * (0.55 - self.darkness).clip(0)
        yield -1.9, np.log(clutter / self.contrast / 0.15).clip(0)
        yield 0.4, np.log(outlines.radius / 12).clip(0) * fit.clip(None, 0)
        yield 13.2, np.log(self.darkness / 0.45).clip(0, 0.3)
        yield 8.7, np.log(self.edge / 0.03).clip(0, 1) * blueness

    @property
    def _bareness(self) -> Floats:
        """How nearly it lies on bare glass, as a red cell or a whole cell does."""
        bareness: Floats = (0.33 - self.surround / self.darkness).clip(0, 0.33)
        return bareness


def _against_best(values: Floats, fit: Floats, near: Sequence[list[int]]) -> Floats:
    """The logarithm of each value over the largest among well-fitting outlines nearby."""
    credible = values * (fit > -2)
    return np.log(values / np.maximum(values, [credible[others].max() for others in near]))


def total(terms: Terms) -> Floats:
    score: Floats = np.sum([weight * term for weight, term in terms], axis=0)
    return score
