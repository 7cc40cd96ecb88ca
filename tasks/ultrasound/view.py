"""A picture as networks see it: grey, with its callipers and text painted out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.core.outline import Box, Outline
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.ultrasound.callipers import find_marks, paint_over
from thyroflow.tasks.ultrasound.colour import grey_and_coloured
from thyroflow.tasks.ultrasound.field_of_view import field_of_view
from thyroflow.tasks.ultrasound.outline import bounds, filled, from_box

Window = tuple[int, int, int, int]
"""(left, top, right, bottom) in the picture's pixels. It may reach past the picture."""

_MAX_STRETCH = 1.2
_MARGIN_PX = 12


@dataclass(frozen=True)
class View:
    scan: Scan
    grey: Pixels
    marks: Bools

    @classmethod
    def of(cls, scan: Scan) -> Self:
        grey, coloured = grey_and_coloured(scan.pixels, _whole(scan))
        marks = find_marks(grey, coloured)
        return cls(scan, paint_over(grey, marks).round().astype(np.uint8), marks)

    @cached_property
    def _field(self) -> tuple[slice, slice]:
        field, _ = field_of_view(self.scan.pixels, _whole(self.scan))
        return bounds(field) if field.any() else _whole(self.scan)

    def field_window(self, shape: tuple[int, int]) -> Window:
        """The tissue without the screen's border, widened or deepened to about that shape."""
        rows, columns = self._field
        height, width = rows.stop - rows.start, columns.stop - columns.start
        ratio = shape[1] / shape[0] * self.scan.aspect
        margin = max(0, round((height * ratio / _MAX_STRETCH - width) / 2))
        height = max(height, round(width / ratio / _MAX_STRETCH))
        left, top = int(columns.start), int(rows.start)
        return left - margin, top, int(columns.stop) + margin, top + int(height)

    def is_marked(self, box: Box) -> bool:
        return bool(self.marks[_around(box)].any())

    def close_up(self, outlines: Sequence[Outline]) -> Pixels:
        """Only the tissue at the outlines, since text elsewhere may name the patient."""
        shape, boxes = self.scan.shape, np.array([each.box for each in outlines])
        window = _around((*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)))
        masks = [
            (filled(each.polygon, shape) if each.polygon else from_box(each.box, shape).mask)[
                window
            ]
            for each in outlines
        ]
        return outlined("", self.grey[window], masks, aspect=self.scan.aspect).pixels


def shrunk(plane: NDArray[Any], window: Window, shape: tuple[int, int]) -> Pixels:
    """The window of a grey picture or a mask, at that (y, x). Past the picture it is black."""
    picture = Image.fromarray(plane * np.uint8(255) if plane.dtype == bool else plane)
    return np.asarray(picture.crop(window).resize(shape[::-1], Image.Resampling.BILINEAR))


def _whole(scan: Scan) -> tuple[slice, slice]:
    return slice(0, scan.shape[0]), slice(0, scan.shape[1])


def _around(box: Box) -> tuple[slice, slice]:
    left, top = (max(0, int(edge) - _MARGIN_PX) for edge in box[:2])
    return slice(top, int(box[3]) + _MARGIN_PX), slice(left, int(box[2]) + _MARGIN_PX)
