"""Synthetic fields in many stains, with every nucleus known, for the nucleus network to learn from.

They supply what the public pictures lack: pale, vesicular and overlapping nuclei told apart, thick
groups, and blood, colloid and fibrin without nuclei. Tests use `synthetic.cells` instead, on
which nothing is fitted. Stains add up as optical densities, in red, green and blue.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.images.pictures import Rgb

Plane = NDArray[Any]

_HAEMATOXYLIN, _AZURE, _PURPLE = (1, 1.05, 0.5), (1.1, 0.9, 0.4), (0.72, 1.25, 0.5)
_EOSIN, _LIGHT_GREEN, _BLUE = (0.35, 1.3, 0.75), (1.4, 0.65, 0.55), (1.1, 0.95, 0.4)
_MAUVE, _HAEMOGLOBIN, _ORANGE = (0.7, 1.25, 0.65), (0.35, 1.25, 0.95), (0.4, 1.05, 1.2)
_OLD_BLOOD, _GREY = (0.7, 1.25, 0.85), (1, 1, 1)


@dataclass(frozen=True)
class Field:
    pixels: Rgb
    """On white glass."""
    layers: Plane
    """(y, x): how many nuclei cover each pixel, in fractions at their edges."""
    depth: Plane
    """(y, x): 1 at a nucleus's centre, and 0 at its edge and wherever two are as near."""
    thick: Plane
    """(y, x): from 0 to 1, where no nucleus can be told any more."""


def draw_field(rng: np.random.Generator, side_px: int, um_per_px: float) -> Field:
    return _Painter(rng, side_px, um_per_px).field()


class _Painter:
    def __init__(self, rng: np.random.Generator, side_px: int, um_per_px: float) -> None:
        self.rng, self.side, self.um = rng, side_px, um_per_px
        kind = rng.random()
        self.tissue, self.scant = kind < 0.4, kind > 0.84

    def field(self) -> Field:
        rng = self.rng
        groups = self._noise(rng.uniform(7, 20)) + (1.5 if self.tissue else rng.uniform(-1.5, 1.1))
        thick = self._blank()
        if self.scant:
            groups -= groups.mean() + rng.uniform(1.3, 3)
        elif not self.tissue and rng.random() < 0.25:
            groups += 1
            thick = ((groups - rng.uniform(0.2, 1.2)) * self._between(1.5, 12)).clip(0, 1)
        dye = self._colour(_HAEMATOXYLIN, _HAEMATOXYLIN, _AZURE, _PURPLE)
        body = self._between(0.1, 0.55) if self.tissue else self._between(0.06, 0.7)
        darkness = max(self._between(0.11, 0.75), (0.8 if self.tissue else 0.45) * body)
        layers, depth, chromatin, rims = self._nuclei(groups, darkness)
        nuclei = layers.clip(0, 1)
        cells, cytoplasm = self._cytoplasm(groups, rims, thick)
        # A nucleus takes the place of some of the cytoplasm above and below it.
        displaced = rng.uniform(0.3, 0.95) if self.tissue else rng.uniform(-0.3, 0.5)
        displaced = np.clip(displaced, 0, (0.9 if self.tissue else 0.25) * darkness / body)
        cytoplasm *= (body * (1 - displaced * nuclei))[..., None]
        density = self._background(cells, nuclei) + cytoplasm + chromatin[..., None] * dye
        if thick.any():
            # Further layers of nuclei, out of focus.
            lumps = np.tanh(self._noise(rng.uniform(1.3, 3.5)) + rng.uniform(0, 1))
            mottle = 1 + rng.uniform(0, 0.25) * lumps + rng.uniform(0, 0.05) * self._noise(0.5)
            heap = max(body + darkness * rng.uniform(0.9, 1.5), 0.55) * mottle[..., None] * dye
            density += rng.uniform(0.7, 1) * thick[..., None] * (heap - density)
        return Field(self._photograph(density), layers, depth, thick)

    def _nuclei(self, groups: Plane, darkness: float) -> tuple[Plane, Plane, Plane, Plane]:
        """Their layers, depth and chromatin, and the distance in µm to the nearest."""
        rng = self.rng
        layers, first, second, total, darkest = (self._blank() for _ in range(5))
        rims = self._blank() + 99
        coarseness = self._between(0.1, 0.55) if self.tissue else self._between(0.02, 0.3)
        grain = self._noise(rng.uniform(0.25, 0.7)) * coarseness
        grain += self._noise(1.5) * rng.uniform(0, 0.1)
        vesicular = rng.choice(
            [0, 0.3, 0.9], p=[0.25, 0.35, 0.4] if self.tissue else [0.5, 0.3, 0.2]
        )
        variety, pockets = rng.uniform(0.03, 0.35), rng.choice([0, 0.05, 0.3], p=[0.6, 0.25, 0.15])
        uneven = rng.uniform(0, 0.06)
        for centre, radius, ratio, angle in self._places(groups):
            place, points = self._around(centre, radius / ratio**0.5 + 7)
            points = points * np.exp(-1j * angle)
            scaled = (points.real * ratio**0.5 + 1j * points.imag / ratio**0.5) / radius
            turn = np.angle(scaled)
            waves = sum(
                rng.normal(0, uneven * 2 / k) * np.cos(k * turn + 7 * rng.random())
                for k in (3, 4, 5)
            )
            reach = abs(scaled) / (1 + waves) + 1e-6
            inside_um = (1 - reach) * (abs(points) + 1e-6) / reach
            cover = self._edge(inside_um)
            own = np.ones_like(cover)
            if rng.random() < vesicular:
                membrane = np.exp(-inside_um.clip(0) / rng.uniform(0.4, 1.1))
                own = rng.uniform(0.1, 0.7) + rng.uniform(0.3, 1) * membrane
                for _ in range(rng.integers(3)):
                    spot = abs(points - radius * complex(*rng.normal(0, 0.28, 2)))
                    own += rng.uniform(0.4, 1.2) * self._edge(rng.uniform(0.4, 1.2) - spot)
            if rng.random() < pockets:
                pocket = abs(scaled - complex(*rng.normal(0, 0.1, 2)))
                own *= 1 - self._edge((rng.uniform(0.25, 0.62) - pocket) * radius)
            own *= darkness * rng.lognormal(0, variety) * (1 + grain[place]).clip(0.1)
            # A pixel on the edge averages light. Averaged densities would widen dark nuclei.
            own = -np.log10(1 - cover * (1 - 0.1 ** own.clip(0, 3)))
            layers[place] += cover
            total[place] += own
            darkest[place] = np.maximum(darkest[place], own)
            second[place] = np.maximum(second[place], np.minimum(first[place], 1 - reach))
            first[place] = np.maximum(first[place], 1 - reach)
            rims[place] = np.minimum(rims[place], -inside_um)
        # Nuclei in a smear lie over one another; in a section they mostly press together.
        adding = rng.uniform(0, 0.6) if self.tissue else min(rng.uniform(0.3, 1.7), 1)
        return layers, first - second, darkest + adding * (total - darkest), rims

    def _places(self, groups: Plane) -> list[tuple[complex, float, float, float]]:
        """Each nucleus's centre, mean radius, ratio of axes and angle."""
        rng, side_um = self.rng, self.side * self.um
        typical = self._between(2.3, 5.8) if self.tissue else self._between(2.1, 6.8)
        spacing = rng.uniform(0.85, 1.4) if self.tissue else rng.uniform(0.65, 1.2)
        count = int(self._between(0.3, 3.5) * (side_um / typical) ** 2 / np.pi)
        centres = rng.uniform(0, side_um, (count, 2))
        if rng.random() < (0.15 if self.tissue else 0.6):
            # Dropped at random, nuclei never pack as tightly as in a sheet.
            pitch, spacing = 2 * typical * (spacing + 0.08), 0.55
            rows, columns = np.mgrid[-22:23, -22:23].reshape(2, -1)
            lattice = (columns + rows % 2 / 2 + 0.87j * rows) * np.exp(7j * rng.random())
            centres = np.column_stack([lattice.real, lattice.imag]) * pitch + side_um / 2
            centres += rng.normal(0, rng.uniform(0.05, 0.16) * pitch, centres.shape)
            centres = centres[((centres >= 0) & (centres < side_um)).all(axis=1)]
        centres = centres[groups[tuple((centres[:, ::-1] / self.um).astype(int).T)] > 0] @ [1, 1j]
        count = len(centres)
        radii = (typical * rng.lognormal(0, rng.uniform(0.04, 0.25), count)).clip(1.5, 11)
        ratios = (1 - abs(rng.normal(rng.uniform(0, 0.35), 0.17, count))).clip(0.25)
        angles = rng.normal(rng.uniform(0, np.pi), self._between(0.15, 2), count)
        apart = centres[:, None] - centres
        turned = np.angle(apart) - angles[:, None]
        stretch = ratios[:, None] ** 0.5
        reach = radii[:, None] * np.hypot(np.cos(turned) / stretch, np.sin(turned) * stretch)
        clash, kept = abs(apart) < spacing * (reach + reach.T), np.zeros(count, bool)
        for index in range(count):
            kept[index] = not clash[index, kept].any()
        return list(zip(centres[kept], radii[kept], ratios[kept], angles[kept], strict=True))

    def _cytoplasm(self, groups: Plane, rims: Plane, thick: Plane) -> tuple[Plane, Plane]:
        """What it covers, and its density for a mean of about 1."""
        rng = self.rng
        width = rng.uniform(-0.5, 5) + rng.uniform(0, 1) * self._noise(3)
        cells = np.maximum(self._edge(width - rims), thick)
        if self.tissue or rng.random() < 0.4:
            cells = np.maximum(cells, self._edge(8 * groups))
        amount = np.exp(
            self._noise(rng.uniform(0.3, 0.8)) * self._between(0.01, 0.2)
            + self._noise(rng.uniform(1, 3)) * self._between(0.02, 0.25)
            + self._noise(9) * rng.uniform(0, 0.25)
        )
        colour = self._colour(_LIGHT_GREEN, _LIGHT_GREEN, _BLUE, _BLUE, _MAUVE, _EOSIN)
        if self.tissue:
            colour = self._colour(_EOSIN, _EOSIN, _MAUVE, _MAUVE, _HAEMATOXYLIN)
            fibres = self._noise(rng.permutation([rng.uniform(0.4, 1), rng.uniform(1, 5)]))
            amount *= np.exp(rng.uniform(0, 0.45) * fibres * (self._noise(12) > 0))
            vacuoles = self._noise(rng.uniform(0.8, 3)) - rng.uniform(0.2, 2.5)
            amount *= 1 - rng.uniform(0.5, 1) * (2 * vacuoles).clip(0, 1)
            clefts = self._lines(rng.uniform(2.5, 7)) * (self._noise(8) > rng.uniform(-1, 2))
            amount *= 1 - rng.uniform(-0.6, 1) * clefts * (rims > 0)
        tint = self._noise(rng.uniform(2, 8))[..., None] * rng.normal(0, 0.05, 3)
        return cells, (cells * amount)[..., None] * (colour + tint)

    def _background(self, cells: Plane, nuclei: Plane) -> Plane:
        """Colloid, fibrin, blood and dust."""
        rng, side_um = self.rng, self.side * self.um
        density = np.zeros((self.side, self.side, 3))
        if not self.tissue and rng.random() < (0.85 if self.scant else 0.35):
            pool = (self._noise(rng.uniform(6, 25)) + rng.uniform(-0.5, 2.5)) * self._between(
                0.7, 20
            )
            colour = self._colour(_LIGHT_GREEN, _BLUE, _MAUVE, _ORANGE, _PURPLE, _GREY)
            film = pool.clip(0, 1) * (1 - rng.uniform(0, 1) * cells)
            density += film[..., None] * self._between(0.06, 0.5) * colour
            if rng.random() < 0.75:
                density += (1 - cells[..., None]) * (self._holes(density) - density)
        if rng.random() < 0.25:
            mesh = sum(self._lines(rng.uniform(1.5, 5)) for _ in range(2))
            colour = self._colour(_LIGHT_GREEN, _MAUVE, _EOSIN)
            density += (mesh * (1 - cells) * self._between(0.04, 0.3))[..., None] * colour
        if rng.random() < (0.25 if self.tissue else 0.5):
            blood, pallor, ring = self._blank(), rng.uniform(-0.3, 0.9), rng.uniform(0, 0.5)
            size, ghosts = rng.uniform(2.4, 4), rng.random() < 0.3 and not self.tissue
            for x, y in rng.uniform(
                0, side_um, (int(self._between(3, 30 if self.tissue else 160)), 2)
            ):
                place, points = self._around(complex(x, y), size + 2)
                points = points * np.exp(7j * rng.random())
                reach = np.hypot(points.real, points.imag * rng.uniform(1, 1.3))
                cover = self._edge(size * rng.uniform(0.85, 1.1) - reach)
                profile = 1 - max(pallor, 0) * np.exp(-((reach / size * 2) ** 4))
                if ghosts:
                    profile = 2 * (1 + ring) * np.exp((reach - size).clip(None, 0) * 1.5)
                    density[place] *= 1 - 0.8 * cover[..., None]
                blood[place] += cover * (profile - 0.7 * blood[place])
            colour = (
                self._colour(_LIGHT_GREEN, _BLUE)
                if ghosts
                else self._colour(_HAEMOGLOBIN, _OLD_BLOOD, _ORANGE)
            )
            hidden = nuclei if self.tissue else cells
            density += (blood * (1 - hidden) * self._between(0.08, 0.5))[..., None] * colour
        if rng.random() < 0.4:
            dust = (3 * (self._noise(rng.uniform(0.4, 1)) - rng.uniform(2.4, 3.4))).clip(0, 1)
            density += dust[..., None] * rng.uniform(0.1, 0.6) * self._colour(_PURPLE, _ORANGE)
        return density

    def _holes(self, film: Plane) -> Plane:
        """The film, with the clear discs that lysed red cells leave in it, wrinkled and rimmed."""
        rng, holes, rings = self.rng, self._blank(), self._blank()
        size, width = rng.uniform(2.4, 5), rng.uniform(0.3, 0.8)
        ragged = self._noise(1.5) * rng.uniform(0, 0.6)
        for x, y in rng.uniform(0, self.side * self.um, (int(self._between(15, 170)), 2)):
            place, points = self._around(complex(x, y), 1.2 * size + 2)
            points = points * np.exp(7j * rng.random())
            reach = np.hypot(points.real, points.imag * rng.uniform(1, 1.4))
            inside_um = size * rng.uniform(0.8, 1.2) - reach + ragged[place]
            cover = self._edge(inside_um)
            holes[place] = np.maximum(holes[place], cover)
            rings[place] = rings[place] * (1 - cover) + np.exp(-((inside_um / width) ** 2))
        wrinkles = (self._noise(rng.uniform(0.5, 1.6)) - rng.uniform(-0.5, 1)).clip(0)
        left = rng.uniform(0, 0.7) + rng.uniform(0, 0.7) * wrinkles
        left = left[..., None] * self._colour(_GREY, _GREY, _LIGHT_GREEN) * film.mean(2)[..., None]
        ringed = 1 + rng.uniform(-0.2, 0.6) * rings[..., None]
        return np.asarray((film + holes[..., None] * (left - film)) * ringed)

    def _photograph(self, density: Plane) -> Rgb:
        rng = self.rng
        blur_px = self._between(0.15, 0.55) / self.um
        light = ndimage.gaussian_filter(np.exp(-np.log(10) * density), blur_px, axes=(0, 1))
        # Scanners add flare or clip the blacks.
        black = rng.uniform(-0.06, 0.08)
        light = 255 * (black + (1 - black) * light)
        light += self._between(0.3, 3) * rng.standard_normal(light.shape, np.float32)
        pixels: Rgb = np.rint(light).clip(0, 255).astype(np.uint8)
        return pixels

    def _around(self, centre_um: complex, reach_um: float) -> tuple[tuple[slice, slice], Plane]:
        """A square of the field, and its pixels as x + iy from the centre, in µm."""
        rows, columns = (
            slice(max(0, int((at - reach_um) / self.um)), int((at + reach_um) / self.um) + 1)
            for at in (centre_um.imag, centre_um.real)
        )
        steps = np.arange(self.side, dtype=np.float32) * self.um
        return (rows, columns), steps[columns] + 1j * steps[rows, None] - complex(centre_um)

    def _noise(self, grain_um: Any) -> Plane:
        """Smooth, with mean 0 and SD 1. The grain is one length, or one for y and one for x."""
        down, across = np.broadcast_to(grain_um, 2) * np.pi / self.um
        rows, columns = np.fft.fftfreq(self.side)[:, None], np.fft.rfftfreq(self.side)
        gain = np.exp(-2 * (down * rows) ** 2) * np.exp(-2 * (across * columns) ** 2)
        gain[0, 0] = 0
        white = self.rng.standard_normal((*gain.shape, 2), np.float32).view(np.complex64)[..., 0]
        noise: Plane = np.fft.irfft2(white * gain.astype(np.float32))
        return np.asarray(noise / noise.std())

    def _lines(self, apart_um: float) -> Plane:
        return np.exp(-((self._noise(apart_um) * apart_um / self.rng.uniform(0.25, 0.6)) ** 2))

    def _edge(self, inside_um: Plane) -> Plane:
        return (0.5 + inside_um / self.um).clip(0, 1)

    def _colour(self, *stains: tuple[float, float, float]) -> Plane:
        return np.asarray(
            np.array(stains[self.rng.integers(len(stains))]) * self.rng.lognormal(0, 0.1, 3)
        )

    def _between(self, low: float, high: float) -> float:
        """Even on a logarithmic scale."""
        return float(low * (high / low) ** self.rng.random())

    def _blank(self) -> Plane:
        return np.zeros((self.side, self.side), np.float32)
