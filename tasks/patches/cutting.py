"""From a view to its regions, their patches, and a preview of where those were cut."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.extractor import Arrays, Features, Overlay
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.patches.dataset import N_PATCHES, PatchDataset
from thyroflow.tasks.patches.view import CaseView, grey
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.damage import count_tiles
from thyroflow.tasks.slides.glass import WHITE
from thyroflow.tasks.slides.patches import PatchGrid, has_enough, read_patches
from thyroflow.tasks.slides.regions import Region, plan_regions

PREVIEW_PX = 800
_REGION_PIXELS = 4096**2
"""Of all the patches of a full region together."""


def regions_of(view: CaseView, picture: int, grid: PatchGrid) -> list[Region]:
    side = grid.stride_px * int(_REGION_PIXELS**0.5 // grid.patch_px)
    if view.slide is not None:
        return list(plan_regions(view.slide, picture=picture, reach_px=grid.reach_px, side_px=side))
    squares = view.bounds.cells(side, side)
    return [Region(picture, WHITE, (square.clipped(view.bounds),)) for square in squares]


def cut(
    view: CaseView,
    region: Region,
    grid: PatchGrid,
    *,
    um_per_px: float,
    ri_range: tuple[float, float],
    max_brightness: float | None,
) -> Features:
    """The colour picture decides which patches are kept; without one, the refractive index."""
    slide, index = view.slide, view.index
    kept: list[Box] = []
    colour: list[NDArray[Any]] = []
    ri: list[NDArray[Any]] = []
    for core in region.boxes:
        boxes = grid.boxes(view.bounds, core)
        if slide is not None:
            found = read_patches(slide, core, grid, max_brightness=max_brightness)
            boxes = list(found.boxes)
            colour += map(found.cut, boxes)
        if index is not None and boxes:
            window = Box(*np.min(boxes, axis=0)[:2].tolist(), *np.max(boxes, axis=0)[2:].tolist())
            steps = index.read(window)
            if slide is None:
                dense = index.dense(steps)
                boxes = [
                    b for b in boxes if has_enough(dense[b.clipped(view.bounds).inside(window)])
                ]
            levels = grey(steps, ri_range)
            ri += (levels[box.inside(window)] for box in boxes)
        kept += boxes

    stride = grid.stride_px
    arrays = {name: np.stack(some) for name, some in (("colour", colour), ("ri", ri)) if some} | {
        "cells": np.array([(region.picture, b.top // stride, b.left // stride) for b in kept]),
        "grid": np.array([um_per_px, stride]),
    }
    tiles = count_tiles(slide, region.boxes) if slide else {"tiles": 0, "corrupt_tiles": 0}
    return Features(
        values={N_PATCHES: len(kept), **tiles},
        arrays=(arrays,) if kept else (),
        notes=tuple(slide.pyramid.notes) if slide else (),
    )


def previews(
    view: CaseView,
    coarser: float,
    picture: int,
    case: Sequence[Arrays],
    ri_range: tuple[float, float],
) -> list[Overlay]:
    """One for each modality. `view` is `coarser` times as coarse as the patches."""
    kept, count = np.zeros((view.bounds.height, view.bounds.width), bool), 0
    # A rejected case has none.
    if patches := PatchDataset.of([case]):
        cells = patches.cells(patches.in_case(0))
        corners = cells[cells[:, 0] == picture, 1:] * patches.stride_px / coarser
        side, count = int(np.ceil(patches.side_px / coarser)), len(corners)
        for top, left in corners.astype(int):
            kept[top : top + side, left : left + side] = True
    shown = {}
    if view.slide:
        shown["Colour"] = view.slide.read(view.bounds)
    if view.index:
        name = f"Refractive index from {ri_range[0]:g} (black) to {ri_range[1]:g} (white)"
        shown[name] = grey(view.index.read(view.bounds), ri_range)
    longest = max(256, *view.bounds)
    return [
        outlined(f"{name}. Patches outlined: {count:,}", pixels, [kept], longest_px=longest)
        for name, pixels in shown.items()
    ]
