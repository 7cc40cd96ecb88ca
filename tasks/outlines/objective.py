"""What the trainer needs to teach the outliner: batches, augmentation and loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.outlines.network import STRIDE, OutlineNetwork
from thyroflow.tasks.outlines.spec import Training

_CUT_SHARE = 0.2
_INKED_SHARE = 0.5
_DECOY_SHARE = 0.25
_DICE_SMOOTHING = 4.0
_ENTROPY_WEIGHT = 2.0


@dataclass(frozen=True)
class Views:
    training: Training
    rows: Ints
    seeds: Ints | None = None
    """Each fixes how its picture is changed. None leaves the pictures as they are."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        seeds = None if self.seeds is None else self.seeds[rows]
        return type(self)(self.training, self.rows[rows], seeds)

    @cached_property
    def pairs(self) -> Floats:
        """(n, picture and target, y, x), from 0 to 1."""
        views, targets = self.training.views, self.training.targets[self.rows]
        if self.seeds is None:
            return np.stack([views[self.rows, 0], targets], axis=1) / 255
        each = zip(self.rows, targets, map(np.random.default_rng, self.seeds), strict=True)
        return np.array([augmented(self._shown(row, rng), t, rng) for row, t, rng in each])

    def _shown(self, row: int, rng: np.random.Generator) -> Pixels:
        """With its callipers or without, and at times with another picture's, round nothing."""
        views = self.training.views
        view: Pixels = views[row, int(rng.random() < _INKED_SHARE)]
        if rng.random() < _DECOY_SHARE:
            return with_marks_of(views[rng.integers(len(views))], view)
        return view


class OutlineObjective:
    name = "outliner"

    def __init__(self, training: Training) -> None:
        self.training, self.hyperparameters = training, training.hyperparameters

    def checkpoint_name(self) -> str:
        return f"{self.name}-{self.training.digest[:16]}.safetensors"

    def initial_network(self) -> nn.Module:
        with torch.random.fork_rng([]):
            torch.manual_seed(self.training.seed)
            network = OutlineNetwork(self.training.backbone)
        if self.training.start is not None:
            network.start_from(backbones.tensors_of(self.training.start))
        return network

    def training_examples(self, epoch: int) -> Views:
        rng = np.random.default_rng((self.training.seed, epoch))
        rows = np.setdiff1d(np.arange(len(self.training.views)), self.training.inner)
        return Views(self.training, rng.permutation(rows), rng.integers(2**62, size=len(rows)))

    def inner_examples(self) -> Views:
        return Views(self.training, self.training.inner)

    def inputs(self, batch: Views, device: torch.device, augment: bool) -> Tensor:
        return torch.tensor(batch.pairs[:, :1], dtype=torch.float32, device=device)

    def summed_loss(self, outputs: Tensor, batch: Views) -> Tensor:
        """Cross-entropy, and Dice picture by picture, which makes a small nodule count."""
        target = functional.avg_pool2d(outputs.new_tensor(batch.pairs[:, 1:]), STRIDE)
        entropy = functional.binary_cross_entropy_with_logits(outputs, target, reduction="none")
        found, axes = outputs.sigmoid(), (1, 2, 3)
        shared = 2 * (found * target).sum(axes) + _DICE_SMOOTHING
        dice = shared / ((found + target).sum(axes) + _DICE_SMOOTHING)
        return (_ENTROPY_WEIGHT * entropy.mean(axes) + 1 - dice).sum()


def with_marks_of(other: Pixels, plane: Pixels) -> Pixels:
    """`other` is another picture's two planes, painted over and as it is."""
    painted, inked = other.astype(int)
    marked: Pixels = (plane + (inked - painted).clip(0)).clip(0, 255).astype(np.uint8)
    return marked


def augmented(view: Pixels, target: Pixels, rng: np.random.Generator) -> Floats:
    """The skin stays at the top, since shadows fall downwards."""
    height, width = view.shape
    zoom = np.exp(rng.uniform(-0.25, 0.3) + rng.uniform(-0.1, 0.1, 2))
    turn, mirror = rng.uniform(-0.12, 0.12), rng.choice([-1, 1])
    linear = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    linear *= [mirror, 1] / zoom
    # Zooming about a point near the skin keeps most nodules in the picture.
    pivot = np.array([width / 2, height / 4])
    shift = pivot + rng.uniform(-1, 1, 2) * [0.12 * width, 0.08 * height] - linear @ pivot
    affine = np.column_stack([linear, shift]).ravel().tolist()
    grey, nodule = (
        np.asarray(
            Image.fromarray(plane).transform((width, height), Image.Transform.AFFINE, affine, kind)
        )
        / 255
        for plane, kind in ((view, Image.Resampling.BICUBIC), (target, Image.Resampling.BILINEAR))
    )
    grey = grey ** np.exp(rng.uniform(-0.35, 0.35)) * np.exp(rng.uniform(-0.25, 0.25))
    if rng.random() < _CUT_SHARE:
        _cut_side(grey, nodule, rng)
    return np.stack([grey.clip(0, 1), nodule])


def _cut_side(grey: Floats, nodule: Floats, rng: np.random.Generator) -> None:
    """Black out one side, with the nodule or without. No cohort has pictures of none."""
    if rng.random() < 0.5:
        grey, nodule = grey[:, ::-1], nodule[:, ::-1]
    edge = int(rng.uniform(0.15, 0.65) * grey.shape[1])
    while edge < grey.shape[1] and nodule[:, max(edge - 3, 0) : edge + 1].any():
        edge += 1
    if edge < 0.75 * grey.shape[1]:
        grey[:, :edge] = nodule[:, :edge] = 0
