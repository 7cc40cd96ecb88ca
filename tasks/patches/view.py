"""A case's colour picture and refractive index, on one grid."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.pictures import Colour
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.patches.tomogram import (
    STEPS,
    FieldOfView,
    is_tcf,
    medium_of,
    read_brightfield,
    read_projection,
)
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.formats import open_pyramid
from thyroflow.tasks.slides.glass import find_glass
from thyroflow.tasks.slides.patches import SMOOTHING_UM
from thyroflow.tasks.slides.pyramid import Pyramid
from thyroflow.tasks.slides.scale import FINEST_UM_PER_PX, Scale
from thyroflow.tasks.slides.slide import Slide, open_slide

MIN_EXCESS = 0.005
"""Over the medium's refractive index, for a pixel to count as cell."""
FIELD_TOLERANCE = 0.02


@dataclass(frozen=True)
class IndexMap:
    """A projection on the working grid, which it fills up to `bounds`."""

    field: FieldOfView
    bounds: Box
    zoom: tuple[float, float]
    """Stored pixels per working pixel, as (x, y)."""
    um_per_px: float

    @cached_property
    def medium(self) -> float:
        return medium_of(self.field.samples)

    def read(self, box: Box) -> NDArray[np.float32]:
        """In `STEPS`. Beyond the edge lies medium."""
        steps = np.full((box.height, box.width), self.medium, np.float32)
        shown, stored = box.clipped(self.bounds), Image.fromarray(self.field.samples)
        left, top, right, bottom = np.minimum(np.multiply(shown, self.zoom * 2), stored.size * 2)
        resized = stored.resize(
            (shown.width, shown.height), Image.Resampling.BILINEAR, (left, top, right, bottom)
        )
        steps[shown.inside(box)] = np.asarray(resized)
        return steps

    def dense(self, steps: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Where the smoothed index shows a cell."""
        smooth = ndimage.uniform_filter(steps, max(1, round(SMOOTHING_UM / self.um_per_px)))
        return np.asarray(smooth > self.medium + MIN_EXCESS * STEPS)

    def require_within(self, ri_range: tuple[float, float]) -> None:
        """A picture that the range would flatten must not pass for one without structure."""
        medium, upper = np.percentile(self.field.samples, [5, 99]) / STEPS
        if medium >= ri_range[1] or upper <= ri_range[0]:
            raise CaseError(
                f"{self.field.path.name} has refractive indices from {medium:.3f} to {upper:.3f}, "
                f"outside {ri_range[0]:g} to {ri_range[1]:g}. Check the mounting medium, or set "
                "ri_range under [features] and train again."
            )


def grey(steps: NDArray[np.float32], ri_range: tuple[float, float]) -> Pixels:
    return np.rint(np.interp(steps / STEPS, ri_range, (0, 255))).astype(np.uint8)


@dataclass(frozen=True)
class CaseView:
    """It has a slide, an index map or both."""

    bounds: Box
    slide: Slide | None
    index: IndexMap | None


@contextmanager
def open_view(
    image: Path | None, ri: Path | None, scale: Scale, um_per_px: float, glass: Colour | None = None
) -> Iterator[CaseView]:
    """Where both are given, the user's scale is the colour picture's."""
    field = None if ri is None else read_projection(ri)
    with ExitStack() as stack:
        if image is None:
            assert field is not None
            zoom = um_per_px / scale.of(field)
            bounds = Box(0, 0, *(max(1, int(n / zoom + 1e-6)) for n in field.levels[0].bounds[2:]))
            yield CaseView(bounds, None, IndexMap(field, bounds, (zoom, zoom), um_per_px))
        elif field is None and not is_tcf(image):
            slide = stack.enter_context(open_slide(image, scale, um_per_px, glass))
            yield CaseView(slide.bounds, slide, None)
        else:
            opened = read_brightfield(image) if is_tcf(image) else open_pyramid(image)
            pyramid = stack.enter_context(closing(opened))
            own = scale.of(pyramid) if field is None else _shared_scale(pyramid, field, scale)
            slide = Slide(pyramid, own, um_per_px, glass or find_glass(pyramid))
            yield CaseView(slide.bounds, slide, _beside(slide, field) if field else None)


def _shared_scale(colour: Pyramid, field: FieldOfView, scale: Scale) -> float:
    """The colour picture's µm per pixel. The field is the same, so one scale gives the other."""
    colour_px, field_px = (np.array(each.levels[0].bounds[2:]) for each in (colour, field))
    ratio = field_px[0] / colour_px[0]
    recorded = Scale().of(field) if _records_scale(field) else None
    if recorded and scale.default is None:
        scale = replace(scale, default=recorded * ratio)
    own = scale.of(colour)
    field_um_per_px = recorded or own / ratio
    colour_um, field_um = colour_px * own, field_px * field_um_per_px
    if (abs(colour_um - field_um) > FIELD_TOLERANCE * colour_um + field_um_per_px).any():
        raise CaseError(
            f"{colour.path.name} covers {colour_um[0]:.1f} × {colour_um[1]:.1f} µm and "
            f"{field.path.name} {field_um[0]:.1f} × {field_um[1]:.1f} µm. Both must show the "
            "same field: check the pair and their scales."
        )
    return own


def _records_scale(field: FieldOfView) -> bool:
    recorded = field.recorded_um_per_px
    return bool(recorded and FINEST_UM_PER_PX <= recorded[0] <= field.coarsest_plausible_um_per_px)


def _beside(slide: Slide, field: FieldOfView) -> IndexMap:
    colour, stored = slide.pyramid.levels[0].bounds, field.levels[0].bounds
    zoom = (slide.zoom * stored.width / colour.width, slide.zoom * stored.height / colour.height)
    return IndexMap(field, slide.bounds, zoom, slide.um_per_px)
