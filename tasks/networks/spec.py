"""What describes a network and its training. It can be imported without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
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
