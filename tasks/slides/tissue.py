"""Where a slide has anything on it, judged on an overview."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.glass import brightness
from thyroflow.tasks.slides.slide import Slide

_OVERVIEW_UM_PER_PX = 8.2
"""At most: a single nucleus still darkens a pixel of this size."""
_MIN_DENSITY = 0.04
_CELL_PX = 4
_BLOCK_PX = 1024


@dataclass(frozen=True)
class Tissue:
    cells: NDArray[np.bool_]
    """(y, x)"""
    cell_px: float
    """A cell's side in the slide's working pixels."""


def find_tissue(slide: Slide) -> Tissue:
    """One dark pixel marks its cell, with no smoothing that would erase a small cluster."""
    overview = replace(slide, um_per_px=slide.level0_um_per_px * _overview_downsample(slide))
    whole = Box(0, 0, *(-(-side // _CELL_PX) for side in overview.bounds[2:]))
    cells = np.zeros((whole.height, whole.width), bool)
    limit = np.mean(slide.glass) * 10**-_MIN_DENSITY
    for block in whole.cells(_BLOCK_PX // _CELL_PX, _BLOCK_PX // _CELL_PX):
        block = block.clipped(whole)
        dark = brightness(overview.read(Box(*(edge * _CELL_PX for edge in block)))) < int(limit)
        rows = dark.reshape(block.height, _CELL_PX, -1).max(axis=1)
        cells[block.inside(whole)] = np.any([rows[:, x::_CELL_PX] for x in range(_CELL_PX)], axis=0)
    # What a corrupt tile hides is unknown, so it is read at the working scale and counted there.
    for level, tile in slide.pyramid.corrupt:
        per_px = slide.pyramid.levels[level].downsample / overview.zoom / _CELL_PX
        cells[Box(*(int(edge * per_px) for edge in tile)).grown(1).clipped(whole).inside(whole)] = 1
    return Tissue(cells, _CELL_PX * overview.um_per_px / slide.um_per_px)


def _overview_downsample(slide: Slide) -> float:
    """A stored level where there is one near enough; a small photograph is seen more finely."""
    full = slide.pyramid.levels[0].bounds
    most = max(1, min(_OVERVIEW_UM_PER_PX / slide.level0_um_per_px, max(full) / 128))
    stored = max(level.downsample for level in slide.pyramid.levels if level.downsample <= most)
    return stored * max(1, int(most / 2 / stored))
