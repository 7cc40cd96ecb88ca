"""A picture as networks see it: grey, and with its callipers and text painted out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.core.dataset import Bools
from thyroflow.tasks.core.extractor import EMBEDDING
from thyroflow.tasks.core.outline import Box, Outline
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.images.ultrasound import Scan
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.ultrasound.callipers import find_marks, paint_over
from thyroflow.tasks.ultrasound.colour import grey_and_coloured
from thyroflow.tasks.ultrasound.field_of_view import field_of_view
from thyroflow.tasks.ultrasound.outline import Nodule, bounds, filled, from_box

Window = tuple[int, int, int, int]
"""(left, top, right, bottom) in the picture's pixels. It may reach past the picture."""

_MAX_STRETCH = 1.2
_MARGIN_PX = 12
_CROP = 1.4
"""The side of what an encoder sees, over the nodule's longer side."""


@dataclass(frozen=True)
class View:
    scan: Scan

    @cached_property
    def _inked(self) -> tuple[Pixels, Bools]:
        """The grey picture as it is, and where its marks are."""
        grey, coloured = grey_and_coloured(self.scan.pixels, _whole(self.scan))
        return grey, find_marks(grey, coloured)

    @cached_property
    def grey(self) -> Pixels:
        painted: Pixels = paint_over(*self._inked).round().astype(np.uint8)
        return painted

    def both_ways(self, window: Window, shape: tuple[int, int]) -> Pixels:
        """For the outliner: (painted over and as it is, y, x)."""
        return np.stack([shrunk(plane, window, shape) for plane in (self.grey, self._inked[0])])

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

    def embedding(self, encoder: StoredNetwork, nodule: Nodule) -> dict[str, float]:
        """Of a square round the nodule, so that its shape counts and its size does not."""
        from thyroflow.tasks.networks.vision_transformer import built

        network, (rows, columns) = built(encoder), bounds(nodule.mask)
        corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        pixel = np.array([1, self.scan.aspect])
        reach = _CROP * ((corners[1] - corners[0]) * pixel).max() / pixel / 2
        left, top, right, bottom = (corners.mean(axis=0) + np.outer([-1, 1], reach)).ravel()
        window = round(left), round(top), round(right), round(bottom)
        crop = shrunk(self.grey, window, (network.side_px, network.side_px))
        values = network.embed(crop).round(4).tolist()
        return {f"{EMBEDDING}{at:04}": value for at, value in enumerate(values)}

    def is_marked(self, box: Box) -> bool:
        return bool(self._inked[1][_around(box)].any())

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
