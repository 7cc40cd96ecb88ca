"""Pictures of a slide that are small enough for a page."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.slide import Slide

_SIDE_PX = 1000
_FINEST_UM_PER_PX = 0.1


@dataclass(frozen=True)
class Thumbnail:
    image: Image.Image
    box: Box
    um_per_px: float

    def place(self, points_um: NDArray[Any]) -> NDArray[Any]:
        """Where points of the slide, as x + iy, fall in the image."""
        placed: NDArray[Any] = points_um / self.um_per_px - complex(self.box.left, self.box.top)
        return placed


def whole(slide: Slide) -> Thumbnail:
    side_um = max(slide.bounds) * slide.um_per_px
    shown = replace(slide, um_per_px=max(side_um / _SIDE_PX, _FINEST_UM_PER_PX))
    return Thumbnail(Image.fromarray(shown.read(shown.bounds)), shown.bounds, shown.um_per_px)


def close_up(slide: Slide, centre_um: complex, side_um: float) -> Thumbnail:
    shown = replace(slide, um_per_px=side_um / _SIDE_PX)
    x, y = round(centre_um.real / shown.um_per_px), round(centre_um.imag / shown.um_per_px)
    box = Box(x, y, x, y).grown(_SIDE_PX // 2).clipped(shown.bounds)
    return Thumbnail(Image.fromarray(shown.read(box)), box, shown.um_per_px)
