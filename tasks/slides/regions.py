"""The pieces of a slide that go to different workers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

from scipy import ndimage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Part
from thyroflow.tasks.images.pictures import Colour
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.slide import Slide
from thyroflow.tasks.slides.tissue import find_tissue

REGION_PX = 2048


@dataclass(frozen=True)
class Region:
    picture: int
    """Its file's place in `pictures_in`."""
    glass: Colour
    boxes: tuple[Box, ...]
    """The tissue of one square of the slide, in working pixels. No two boxes overlap."""

    @property
    def part(self) -> Part:
        return (self.picture, *self.glass, *chain(*self.boxes))

    @classmethod
    def from_part(cls, part: Part) -> Self:
        picture, red, green, blue, *edges = map(int, part)
        boxes = tuple(Box(*edges[at : at + 4]) for at in range(0, len(edges), 4))
        return cls(picture, (red, green, blue), boxes)


def plan_regions(
    slide: Slide, *, picture: int = 0, reach_px: int = 0, side_px: int = REGION_PX
) -> Iterator[Region]:
    """Regions that hold all the tissue and everything within `reach_px` of it, row by row."""
    tissue = find_tissue(slide)
    cells = ndimage.maximum_filter(tissue.cells, 2 * math.ceil(reach_px / tissue.cell_px) + 3)
    grid = Box(0, 0, cells.shape[1], cells.shape[0])
    for square in slide.bounds.cells(side_px, side_px):
        square = square.clipped(slide.bounds)
        near = Box(*(int(edge / tissue.cell_px) for edge in square)).grown(1).clipped(grid)
        marked = cells[near.inside(grid)]
        if not marked.any():
            continue
        boxes: list[Box] = []
        for rows, columns in ndimage.find_objects(ndimage.label(marked)[0]):
            left, right = near.left + columns.start, near.left + columns.stop
            top, bottom = near.top + rows.start, near.top + rows.stop
            # The overview drops a sliver at the right and the bottom, which its last cell takes.
            edges = (left, top, right + (right == grid.right), bottom + (bottom == grid.bottom))
            box = Box(*(round(edge * tissue.cell_px) for edge in edges)).clipped(square)
            if not box.is_empty:
                boxes = _merged(boxes, box)
        if boxes:
            yield Region(picture, slide.glass, tuple(boxes))


def _merged(boxes: list[Box], new: Box) -> list[Box]:
    """Boxes closer than a tile become one, since they would decode the same tiles."""
    for box in boxes:
        if not box.grown(128).clipped(new).is_empty:
            return _merged([other for other in boxes if other is not box], box.joined(new))
    return [*boxes, new]


def blank(path: Path) -> CaseError:
    return CaseError(f"{path.name} is blank: nothing on it is stained. Check the file.")
