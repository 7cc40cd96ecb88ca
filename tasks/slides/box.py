"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    """`right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def joined(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def inside(self, outer: "Box") -> tuple[slice, slice]:
        """Its rows and columns in an array that shows `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def cells(self, width: int, height: int) -> Iterator["Box"]:
        """The cells that it touches in a grid that starts at the origin, row by row."""
        for top in range(self.top // height * height, self.bottom, height):
            for left in range(self.left // width * width, self.right, width):
                yield Box(left, top, left + width, top + height)
