"""Flips, turns and colour jitter."""

import numpy as np
import torch
from torch import Tensor

from thyroflow.tasks.networks.backbones import intensities
from thyroflow.tasks.networks.lessons import Draws
from thyroflow.tasks.networks.patches import Pixels

_STRENGTHS = (0.1, 0.1, 0.1, 0.03, 0.03, 0.03)
"""The largest relative change for each column of `Draws.jitter`."""


def distorted(pixels: Pixels, draws: Draws, device: torch.device) -> Tensor:
    """(n, 3, y, x) from 0 to 1. A refractive index is a measurement, so it is only moved."""
    moved = [
        np.rot90(patch[::-1] if turn >= 4 else patch, turn)
        for patch, turn in zip(pixels, draws.turns, strict=True)
    ]
    batch = intensities(np.ascontiguousarray(moved), device)
    if pixels.ndim == 3:
        return batch
    factors = batch.new_tensor(1 + draws.jitter * _STRENGTHS)[..., None, None]
    brightness, contrast, saturation, gains = factors.split([1, 1, 1, 3], dim=1)
    batch = batch.mean(dim=1, keepdim=True).lerp(batch, saturation)
    batch = batch.mean(dim=(1, 2, 3), keepdim=True).lerp(batch, contrast)
    batch.mul_(brightness * gains).clamp_(0, 1)
    return batch.contiguous(memory_format=torch.channels_last)
