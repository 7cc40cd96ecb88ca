"""Where the frames of a DICOM slide lie: in which level, focal plane and place.

Planes may share a file or have one each, and any of those may be split into a concatenation.
Errors follow the name of the slide's file.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pydicom
from pydicom.dataset import Dataset
from pydicom.encaps import parse_basic_offsets, parse_fragments

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import BoundedFile, DamageError
from thyroflow.tasks.images.dicom_pixels import Encoding
from thyroflow.tasks.images.dicom_values import (
    first_item,
    functional_group,
    items,
    number,
    text,
    whole,
)
from thyroflow.tasks.images.pictures import MAX_PIXELS
from thyroflow.tasks.slides.box import Box

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_POSITION = "PlanePositionSlideSequence"
_Z = "ZOffsetInSlideCoordinateSystem"


@dataclass(frozen=True, eq=False)
class Instance:
    """One file."""

    path: Path
    header: Dataset
    encoding: Encoding
    bounds: Box
    start: int
    """Of its pixel data's value, in the file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        with BoundedFile(path) as file:
            header = pydicom.dcmread(file, stop_before_pixels=True)
            encoding, size = Encoding.of(header), path.stat().st_size
            if encoding.syntax.is_deflated or not encoding.syntax.is_little_endian:
                raise CaseError(
                    f"is stored as {encoding.syntax.name}, which is not supported for slides. "
                    "Export it with JPEG or JPEG 2000 tiles."
                )
            if file.read(4) != _PIXEL_DATA:
                raise DamageError
            start = file.tell() + (4 if encoding.syntax.is_implicit_VR else 8)
            pixels = encoding.shape[0] * encoding.shape[1]
            file.seek(max(start, size - 4096))
            if encoding.syntax.is_encapsulated:
                complete = _END_OF_FRAMES in file.read() and 8 * encoding.frames < size
            else:
                sample_bytes = max(1, whole(header, "BitsAllocated") // 8)
                complete = (
                    start + encoding.frames * pixels * encoding.samples * sample_bytes <= size
                )
        sides = (whole(header, f"TotalPixelMatrix{side}") for side in ("Columns", "Rows"))
        bounds = Box(0, 0, *sides)
        if bounds.is_empty or not complete:
            raise DamageError
        if pixels > MAX_PIXELS:
            raise CaseError(
                f"stores {pixels:,} pixels in one piece, and the limit is {MAX_PIXELS:,}. "
                "Export it in smaller tiles."
            )
        return cls(path, header, encoding, bounds, start)

    @cached_property
    def fragments(self) -> list[int] | None:
        """Where each frame's item starts, if every frame is one item."""
        with BoundedFile(self.path) as file:
            file.seek(self.start)
            parse_basic_offsets(file)
            count, offsets = parse_fragments(file)
        return offsets if count == self.encoding.frames else None


@dataclass(frozen=True, slots=True)
class Tile:
    instance: Instance
    frame: int
    box: Box


@dataclass(frozen=True)
class TiledLevel:
    instance: Instance
    """Any one of its files."""
    planes: int
    tiles: dict[Box, list[Tile]]
    """Those of the middle plane, by the cells of the grid that they touch."""


def levels_of(instances: Sequence[Instance]) -> list[TiledLevel]:
    """Finest first. Only those that have all the planes of the finest."""
    by_size: dict[Box, dict[str, Instance]] = defaultdict(dict)
    for each in instances:
        # A second copy of a file is no second plane.
        by_size[each.bounds][text(each.header, "SOPInstanceUID") or each.path.name] = each
    base, *reduced = sorted(by_size, reverse=True)
    rounding = 2 + base.height / base.width
    alike = [b for b in reduced if abs(base.height * b.width / base.width - b.height) <= rounding]
    levels = [_level(list(by_size[bounds].values())) for bounds in (base, *alike)]
    return [level for level in levels if level.planes == levels[0].planes]


def _level(instances: list[Instance]) -> TiledLevel:
    paths = {
        text(path, "OpticalPathIdentifier")
        for each in instances
        for path in items(each.header, "OpticalPathSequence")
    }
    count = max(whole(each.header, "NumberOfOpticalPaths", 1) for each in instances)
    if instances[0].encoding.samples == 1 and (channels := max(count, len(paths))) > 1:
        raise CaseError(
            f"has {channels} separate channels, as a fluorescence scan does. "
            "Give a brightfield scan."
        )
    if count > 1:
        raise CaseError(f"has {count} optical paths, which is not supported. Export one of them.")
    stacks: dict[Box, list[tuple[float, Tile]]] = defaultdict(list)
    for parts in _concatenations(instances):
        for z, tile in _placed(parts):
            stacks[tile.box].append((z, tile))
    planes = max(map(len, stacks.values()))
    for stack in stacks.values():
        stack.sort(key=lambda entry: entry[0])
    # A scanner may follow the focus from tile to tile, and may leave out a plane's empty tiles.
    middle = statistics.median(s[planes // 2][0] for s in stacks.values() if len(s) == planes)
    tiles: dict[Box, list[Tile]] = defaultdict(list)
    height, width = instances[0].encoding.shape
    for box, stack in stacks.items():
        nearest = min(stack, key=lambda entry: abs(entry[0] - middle))
        _, tile = stack[planes // 2] if len(stack) == planes else nearest
        for cell in box.cells(width, height):
            tiles[cell].append(tile)
    return TiledLevel(instances[0], planes, dict(tiles))


def _concatenations(instances: list[Instance]) -> list[list[Instance]]:
    """Each in the order of its frames. A file that belongs to none is one by itself."""
    if len({each.encoding.shape for each in instances}) > 1:
        raise CaseError("has tiles of several sizes in one level, which is not supported.")
    found: dict[str, list[Instance]] = defaultdict(list)
    for each in sorted(instances, key=lambda each: whole(each.header, "InstanceNumber", 0)):
        found[text(each.header, "ConcatenationUID") or each.path.name].append(each)
    for parts in found.values():
        parts.sort(key=lambda part: whole(part.header, "ConcatenationFrameOffsetNumber", 0))
        frames = 0
        for part in parts:
            if whole(part.header, "ConcatenationFrameOffsetNumber", frames) != frames:
                raise _incomplete()
            frames += part.encoding.frames
        if len(parts) < whole(parts[0].header, "InConcatenationTotalNumber", 0):
            raise _incomplete()
    return list(found.values())


def _placed(parts: list[Instance]) -> list[tuple[float, Tile]]:
    """Each frame with its height. Equal heights keep this order."""
    header, bounds, (height, width) = parts[0].header, parts[0].bounds, parts[0].encoding.shape
    frames = [(part, index) for part in parts for index in range(part.encoding.frames)]
    first = functional_group(header, 0, _POSITION)
    has_places = "RowPositionInTotalImagePixelMatrix" in first
    if text(header, "DimensionOrganizationType") != "TILED_FULL" and has_places:
        placed = []
        for part, index in frames:
            place = functional_group(part.header, index, _POSITION)
            left = whole(place, "ColumnPositionInTotalImagePixelMatrix") - 1
            top = whole(place, "RowPositionInTotalImagePixelMatrix") - 1
            box = Box(left, top, left + width, top + height)
            placed.append((number(place, _Z, 0), Tile(part, index, box)))
        return placed
    per_plane = -(-bounds.width // width) * -(-bounds.height // height)
    planes, rest = divmod(len(frames), per_plane)
    # A file of one plane may give the whole slide's count.
    stated = whole(header, "TotalPixelMatrixFocalPlanes", 1) if len(parts) > 1 else 1
    if rest or planes < stated:
        raise _incomplete() if text(header, "ConcatenationUID") else DamageError()
    z = number(first, _Z, number(first_item(header, "TotalPixelMatrixOriginSequence"), _Z, 0))
    boxes = list(bounds.cells(width, height)) * planes
    return [(z, Tile(*frame, box)) for frame, box in zip(frames, boxes, strict=True)]


def _incomplete() -> CaseError:
    return CaseError("lacks a file of its concatenation. Copy all files of the slide.")
