"""Synthetic smears whose nuclei are known exactly, drawn at any scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from thyroflow.tasks.images.pictures import Rgb

GLASS = (240, 238, 242)
# Optical densities in red, green and blue, roughly those of a Romanowsky stain.
CYTOPLASM = np.array([0.19, 0.17, 0.06])
CHROMATIN = np.array([0.24, 0.42, 0.17])
RED_CELL = np.array([0.05, 0.19, 0.14])
COLLOID = np.array([0.07, 0.09, 0.04])


@dataclass(frozen=True)
class Ellipse:
    x_um: float
    y_um: float
    area_um2: float
    elongation: float = 0.0
    angle_deg: float = 0.0
    """Of the long axis, from x towards y."""

    @cached_property
    def semi_axes_um(self) -> tuple[float, float]:
        ratio = math.sqrt(1 - self.elongation**2)
        major = math.sqrt(self.area_um2 / math.pi / ratio)
        return major, major * ratio

    def reach_um(self, direction: float) -> float:
        """Half its width along a direction given in radians."""
        major, minor = self.semi_axes_um
        turn = direction - math.radians(self.angle_deg)
        return math.hypot(major * math.cos(turn), minor * math.sin(turn))


@dataclass(frozen=True)
class Smear:
    width_um: float
    height_um: float
    nuclei: Sequence[Ellipse] = ()
    inclusions: Sequence[Ellipse] = ()
    red_cells: Sequence[Ellipse] = ()
    colloid: Sequence[Ellipse] = ()
    cytoplasm_um: float = 2.5
    """The width of the rim around each nucleus."""
    stain: float = 1.0
    seed: int = 0
    pale: Sequence[Ellipse] = ()
    """More nuclei, with a third of the chromatin."""
    vesicular: Sequence[Ellipse] = ()
    """More nuclei, cleared but for their membrane and a nucleolus."""

    def draw(self, um_per_px: float) -> Rgb:
        shape = round(self.height_um / um_per_px), round(self.width_um / um_per_px)
        rng = np.random.default_rng(self.seed)

        def layers(ellipses: Sequence[Ellipse], rim_um: float = 0) -> NDArray[np.float32]:
            return _layers(ellipses, shape, um_per_px, rim_um)

        cells = layers([*self.nuclei, *self.pale, *self.vesicular], self.cytoplasm_um).clip(0, 1)
        nucleoli = [Ellipse(one.x_um + 1, one.y_um, 2) for one in self.vesicular]
        nuclei = layers(self.nuclei) - layers(self.inclusions) + layers(self.pale) / 3
        nuclei += 0.7 * layers([*self.vesicular, *nucleoli]) - 0.55 * layers(self.vesicular, -0.6)
        # Where nuclei overlap, the light passes through both.
        twice = (nuclei - 1).clip(0)
        # The grain has one size in µm, so that two scans show the same chromatin.
        coarse = rng.normal(1, 0.06, (round(self.height_um), round(self.width_um))).astype("f4")
        grain = ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)
        light = np.full((*shape, 3), GLASS, np.float32)
        for cover, density in (
            (layers(self.colloid).clip(0, 1) * (1 - cells), COLLOID),
            (layers(self.red_cells).clip(0, 1) * (1 - cells), RED_CELL),
            (cells, CYTOPLASM),
            ((nuclei - twice) * grain, CHROMATIN),
            (twice.clip(0, 1), CHROMATIN),
        ):
            light *= 1 - cover[..., None] * (1 - 10 ** (-self.stain * density)).astype("f4")
        light = ndimage.gaussian_filter(light, 0.2 / um_per_px, axes=(0, 1))
        light += 1.5 * rng.standard_normal(light.shape, np.float32)
        pixels: Rgb = np.rint(light).clip(0, 255).astype(np.uint8)
        return pixels


def sheet(
    rng: np.random.Generator,
    centre_um: tuple[float, float],
    count: int,
    *,
    area_um2: float = 56,
    elongation: float = 0.6,
    angle_sd_deg: float = 15,
    gap_um: float = 1.5,
) -> list[Ellipse]:
    """Nuclei packed around a centre. Under a negative `gap_um` they overlap."""
    heading = rng.uniform(0, 180)
    placed: list[Ellipse] = []
    for _ in range(count):
        area = area_um2 * rng.lognormal(0, 0.12)
        shape = float(np.clip(rng.normal(elongation, 0.05), 0, 0.92))
        angle, direction = rng.normal(heading, angle_sd_deg), rng.uniform(0, 2 * math.pi)
        centres = np.array([complex(other.x_um, other.y_um) for other in placed])
        minors = [one.semi_axes_um[1] for one in (Ellipse(0, 0, area, shape), *placed)]
        too_near = minors[0] + np.array(minors[1:]) + gap_um
        # A spiral outwards, as far as the first free place.
        for step in range(100_000):
            radius, turn = 0.8 * math.sqrt(step), direction + 2.4 * step
            x, y = centre_um[0] + radius * math.cos(turn), centre_um[1] + radius * math.sin(turn)
            if (abs(centres - complex(x, y)) < too_near).any():
                continue
            new = Ellipse(x, y, area, shape, angle)
            if all(_gap_um(new, other) >= gap_um for other in reversed(placed)):
                placed.append(new)
                break
    return placed


def _gap_um(one: Ellipse, other: Ellipse) -> float:
    dx, dy = other.x_um - one.x_um, other.y_um - one.y_um
    direction = math.atan2(dy, dx)
    return math.hypot(dx, dy) - one.reach_um(direction) - other.reach_um(direction)


def _layers(
    ellipses: Sequence[Ellipse], shape: tuple[int, int], um_per_px: float, rim_um: float = 0
) -> NDArray[np.float32]:
    """(y, x): how many ellipses cover each pixel, when widened by `rim_um`."""
    cover = np.zeros(shape, np.float32)
    for ellipse in ellipses:
        major, minor = ((axis + rim_um) / um_per_px for axis in ellipse.semi_axes_um)
        centre = ellipse.y_um / um_per_px, ellipse.x_um / um_per_px
        rows, columns = (
            slice(*np.clip([int(middle - major - 2), int(middle + major + 2)], 0, size))
            for middle, size in zip(centre, shape, strict=True)
        )
        y = np.arange(rows.start, rows.stop)[:, None] + 0.5 - centre[0]
        x = np.arange(columns.start, columns.stop) + 0.5 - centre[1]
        cos, sin = np.cos(np.radians(ellipse.angle_deg)), np.sin(np.radians(ellipse.angle_deg))
        u, v = (x * cos + y * sin) / major, (y * cos - x * sin) / minor
        radius = np.hypot(u, v) + 1e-9
        outside_px = (radius - 1) * radius / (np.hypot(u / major, v / minor) + 1e-12)
        cover[rows, columns] += (0.5 - outside_px).clip(0, 1)
    return cover
