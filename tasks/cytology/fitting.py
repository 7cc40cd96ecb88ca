"""Fitting the nucleus network, from the start or further.

An example is an array of (y, x, 11) on the network's grid: three optical densities, the four maps'
targets from 0 to 1, and the weight of each target, which is 0 where it is not known.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from thyroflow.tasks.cytology.network import NUCLEUS, NucleusNetwork, densities
from thyroflow.tasks.cytology.training_fields import draw_field
from thyroflow.tasks.cytology.working_scale import NETWORK_UM_PER_PX
from thyroflow.tasks.slides.glass import WHITE

Example = NDArray[np.float16]
TARGETS, WEIGHTS = 3, 7
"""Where they start."""
CROP_PX = 64
_FIELD_PX = 112
_MAP_WEIGHTS = (1.0, 3.0, 2.0, 0.5)


def example(
    density: NDArray[Any], layers: NDArray[Any], depth: NDArray[Any], thick: NDArray[Any]
) -> Example:
    """With all targets known, but for the nuclei that fade into a thick group."""
    targets = [layers.clip(0, 1), depth * (thick < 0.5), (layers - 1).clip(0, 1), thick > 0.6]
    seen = thick < 0.5
    weights = [seen, np.ones_like(seen), seen, np.ones_like(seen)]
    return np.dstack([density, *targets, *weights]).astype(np.float16)


def synthetic_examples(count: int, rng: np.random.Generator) -> list[Example]:
    fields = (draw_field(rng, _FIELD_PX, NETWORK_UM_PER_PX) for _ in range(count))
    return [example(densities(f.pixels, WHITE), f.layers, f.depth, f.thick) for f in fields]


def fit(
    network: NucleusNetwork,
    sources: Sequence[tuple[Sequence[Example], int]],
    *,
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
    report: Callable[[int, float], None],
) -> None:
    """Each batch has the given number of crops from each source. `report` gets the mean loss."""
    first, *kernels = (p for p in network.parameters() if p.ndim == 4)
    adam = torch.optim.Adam([first, *(p for p in network.parameters() if p.ndim < 4)])
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    losses = []
    for step in range(1, steps + 1):
        crops = [_crop(examples, rng) for examples, count in sources for _ in range(count)]
        batch = torch.from_numpy(np.stack(crops)).float()
        density, targets, weights = batch.tensor_split((TARGETS, WEIGHTS), dim=3)
        loss = _loss(network(_restained(density, rng)), targets, weights)
        network.zero_grad()
        loss.backward()
        rate = learning_rate * min(step / 50, 1, 1.3 * (1 - (step - 1) / steps))
        adam.param_groups[0]["lr"] = rate
        adam.step()
        for kernel, momentum in zip(kernels, momenta, strict=True):
            _muon_step(kernel, momentum, rate)
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            report(step, float(np.mean(losses[-100:])))


@torch.no_grad()
def _muon_step(kernel: torch.Tensor, momentum: torch.Tensor, rate: float) -> None:
    """Along the orthogonalised momentum (Muon). Torch's own takes no convolutions."""
    assert kernel.grad is not None
    momentum.lerp_(kernel.grad, 0.1)
    step = kernel.grad.lerp(momentum, 0.9).flatten(1)
    step = step / (step.norm() + 1e-12)
    # Newton-Schulz, which brings every singular value near 1.
    for _ in range(5):
        gram = step @ step.T
        step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
    kernel *= 1 - 0.05 * rate
    kernel -= 0.2 * rate * step.shape[1] ** 0.5 * step.view(kernel.shape)


def _crop(examples: Sequence[Example], rng: np.random.Generator) -> Example:
    whole = examples[int(rng.integers(len(examples)))]
    top, left = rng.integers(np.subtract(whole.shape[:2], CROP_PX - 1))
    crop = whole[top : top + CROP_PX, left : left + CROP_PX]
    return np.rot90(crop[:: int(rng.choice([-1, 1]))], int(rng.integers(4)))


def _restained(density: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Stronger or weaker, in a slightly other hue, and against glass that was misjudged."""
    count = len(density)
    mixing = (np.eye(3) + rng.normal(0, 0.07, (count, 3, 3))) * rng.lognormal(
        0, 0.22, (count, 1, 1)
    )
    offset = rng.normal(0, 0.04, (count, 1, 1)) + rng.normal(0, 0.015, (count, 1, 3))
    mixed = density.reshape(count, -1, 3) @ torch.tensor(mixing).float()
    return (mixed + torch.tensor(offset).float()).reshape(density.shape)


def _loss(maps: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    weights = weights * torch.tensor(_MAP_WEIGHTS)
    entropy = functional.binary_cross_entropy_with_logits(maps, targets, weights)
    known, truth = weights[..., NUCLEUS], targets[..., NUCLEUS]
    found = maps[..., NUCLEUS].sigmoid() * known
    # Dice by crop, so that one small nucleus counts beside a crowd.
    dice = (2 * (found * truth).sum((1, 2)) + 20) / ((found + truth * known).sum((1, 2)) + 20)
    return 4 * entropy + 0.5 * (1 - dice.mean())
