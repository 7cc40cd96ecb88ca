"""What describes a network and its training. It can be imported without torch."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Backbone = Literal["densenet169", "densenet121", "small"]
Weights = Mapping[str, NDArray[Any]]
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Hyperparameters:
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    _: KW_ONLY
    momentum: float = 0.5
    warm_up: float | None = None
    """The epochs over which the rate first rises. With it the rate changes at every step."""
    if_diverging: str = field(default="Lower learning_rate under [model].", repr=False)

    def rate(self, epoch: int, progress: float) -> float:
        """It falls along a cosine. `progress` is the share of the epoch that is done."""
        at = epoch if self.warm_up is None else epoch + progress
        rate = self.learning_rate * (1 + math.cos(math.pi * at / self.epochs)) / 2
        return rate * min(1, at / self.warm_up) if self.warm_up else rate
