"""One network's training after an epoch, from which another group of workers can go on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.networks.spec import Weights

SECONDS_LEFT = "seconds_left_on_cpus"
"""Logged once by a slow training, for the executor to tell the user instead of recording it."""


@dataclass(frozen=True)
class Checkpoint:
    losses: Floats
    """(epochs, 2): on the patients that it learns from, and on the inner ones."""
    best: Weights
    """The network after the epoch with the lowest inner loss."""
    latest: Weights
    optimiser: Weights
    """Adam's state, by "parameter number.name". With `latest`, empty once training is over."""

    @property
    def epochs_since_best(self) -> int:
        return len(self.losses) - 1 - int(self.losses[:, 1].argmin())

    def to_bytes(self) -> bytes:
        arrays = {
            f"{group}/{name}": np.array(value, order="C", copy=None)
            for group in ("best", "latest", "optimiser")
            for name, value in getattr(self, group).items()
        }
        return save({"losses": self.losses, **arrays})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = load(content)
        best, latest, optimiser = (
            {key.removeprefix(group): arrays[key] for key in arrays if key.startswith(group)}
            for group in ("best/", "latest/", "optimiser/")
        )
        return cls(arrays["losses"], best, latest, optimiser)


def log_losses(
    log: Callable[[str, float, int], None], network: str, losses: Floats, step: int
) -> None:
    for curve, loss in zip(("loss", "inner_loss"), losses, strict=True):
        log(f"{network}_{curve}", float(loss), step)
