"""Corrupt tiles: skipped, counted once each, and past a limit the end of the case."""

import math
from collections.abc import Sequence

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Features
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.slide import Slide

MAX_CORRUPT_SHARE = 0.05


def count_tiles(slide: Slide, boxes: Sequence[Box]) -> dict[str, float]:
    """A region's values, once it has been read. A tile belongs to the box that holds its corner."""
    level = slide.pyramid.levels[slide.level]
    ratio = slide.zoom / level.downsample
    tiles = {
        tile
        for box in (Box(*(math.ceil(edge * ratio) for edge in box)) for box in boxes)
        for tile in box.clipped(level.bounds).cells(level.tile_width, level.tile_height)
        if tile.left >= box.left and tile.top >= box.top
    }
    corrupt = sum((slide.level, tile) in slide.pyramid.corrupt for tile in tiles)
    return {"tiles": len(tiles), "corrupt_tiles": corrupt}


def slide_notes(parts: Sequence[Features]) -> tuple[str, ...]:
    """The regions' notes, each once, and the count of corrupt tiles, or else a rejection."""
    tiles, corrupt = (
        int(sum(part.values[name] for part in parts)) for name in ("tiles", "corrupt_tiles")
    )
    if corrupt > MAX_CORRUPT_SHARE * tiles:
        raise CaseError(
            f"{corrupt:,} of the image's {tiles:,} tiles with tissue are corrupt, and the limit "
            f"is {MAX_CORRUPT_SHARE:.0%}. Copy or scan the slide again."
        )
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return (
        (*notes, f"{corrupt:,} of {tiles:,} tiles were corrupt and skipped") if corrupt else notes
    )
