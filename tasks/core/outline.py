"""Outlines that a version learns to draw: the `[outline]` section, and what it says of a case."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.options import Options, WeightsSource

BOX = ("xmin", "ymin", "xmax", "ymax")
Box = tuple[float, float, float, float]
"""(xmin, ymin, xmax, ymax), measured from the picture's top left corner."""
Point = tuple[float, float]
"""(x, y), likewise."""

_REVIEW = "Confirm or redraw the outline in the console, or give it in the table."
DOUBTS = {
    ReasonCode.NEEDS_OUTLINE: (
        "There is neither a mask nor a box, and this version has not passed the gate with "
        "automatic outlines. Draw one."
    ),
    ReasonCode.NO_NODULE: "The outliner sees no nodule. If there is one, draw its box.",
    ReasonCode.SEVERAL_NODULES: f"The outliner sees several nodules. {_REVIEW}",
    ReasonCode.UNCERTAIN_OUTLINE: f"The outliner is not sure of the nodule. {_REVIEW}",
    ReasonCode.NOT_AT_CALLIPERS: f"The outliner sees no nodule at the callipers. {_REVIEW}",
    ReasonCode.MISPLACED_OUTLINE: (
        "The outliner sees no nodule where the outline is drawn. Correct it or, if it is right, "
        "confirm it in the console or with yes in a column outline_confirmed."
    ),
}


class OutlineOptions(Options):
    learn: bool = False
    """Also fit an outliner on the training patients' own outlines, and store it in the version."""


class NoduleOutlineOptions(OutlineOptions):
    backbone: Literal["resnet18", "small"] = "resnet18"
    """The outliner's network. "small" starts from nothing, and is for demos and tests."""
    weights: WeightsSource = "timm/resnet18.a1_in1k"
    """What resnet18 starts from: a name on the Hugging Face hub, or a folder."""
    epochs: int | None = Field(None, ge=1, le=1000)
    """By default as many as show it 22,000 pictures, from 8 to 40."""


@dataclass(frozen=True)
class Outline:
    """The outline on which a case was measured. The ledger stores its fields."""

    automatic: bool
    box: Box
    polygon: tuple[Point, ...] = ()
    """Of a traced outline. With none, the ellipse in the box was measured."""
    pixel_mm: tuple[float, float] | None = None
    """A pixel's (width, height), where the study has a scale."""
    confidence: float = 0.0
    """From 0 to 1: how sure the outliner is of a nodule there."""
    has_callipers: bool = False
    """Whether callipers are burnt in at the outline."""
    doubt: ReasonCode | None = None
    """Why the case gets no risk on this outline."""
    outliner: str = ""
    """The digest of the one that found or checked it."""

    @property
    def kind(self) -> str:
        return "automatic" if self.automatic else "drawn"

    @property
    def unit(self) -> str:
        return "mm" if self.pixel_mm else "px"

    @property
    def size(self) -> tuple[float, float]:
        """(width, height), in `unit`."""
        (xmin, ymin, xmax, ymax), (across, down) = self.box, self.pixel_mm or (1, 1)
        return (xmax - xmin) * across, (ymax - ymin) * down


def overlap(first: Box, second: Box) -> float:
    """The intersection over the union."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    shared = max(width, 0) * max(height, 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return shared / (areas - shared)


def spelt_points(points: Iterable[Point]) -> str:
    """As the columns `callipers` and `polygon` take them."""
    return "; ".join(f"{x:g} {y:g}" for x, y in points)


def read_points(cell: str, fewest: int) -> tuple[Point, ...]:
    try:
        points = tuple((float(x), float(y)) for x, y in map(str.split, cell.split(";")))
    except ValueError:
        points = ()
    if len(points) < fewest or not all(abs(each) < 1e6 for point in points for each in point):
        raise CaseError(f"Give at least {fewest} points in the picture's pixels, as in x y; x y.")
    return points
