"""What describes the outliner's network and its examples. It can be imported without torch."""

from dataclasses import dataclass
from typing import Literal

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.networks.spec import Hyperparameters, Pixels, Weights

Backbone = Literal["resnet18", "small"]

VIEW_SHAPES: dict[Backbone, tuple[int, int]] = {"resnet18": (160, 224), "small": (96, 128)}
"""(y, x) of the pictures that each network takes."""


@dataclass(frozen=True)
class Training:
    backbone: Backbone
    hyperparameters: Hyperparameters
    start: Weights | None
    """The encoder's pretrained weights."""
    views: Pixels
    """(pictures, with callipers painted over and as it is, y, x)"""
    targets: Pixels
    """(pictures, y, x): how much of each pixel is nodule, from 0 to 255."""
    inner: Ints
    """The pictures that it does not learn from, whose loss chooses the epoch."""
    seed: int
    digest: str
    """Of all the above."""
