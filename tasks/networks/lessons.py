"""What one network learns from, and in which order. Nothing here depends on the workers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.networks.patches import Modality, Patches
from thyroflow.tasks.networks.trunk import Backbone, Trunk

_MOST_PER_CASE = 256


@dataclass(frozen=True)
class Course:
    """What the networks of all folds and modalities have in common."""

    patches: Patches
    outcome: Bools
    """Per case."""
    backbone: Backbone
    start: Trunk | None
    """None for random weights."""
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float


@dataclass(frozen=True)
class Job:
    """One network."""

    modality: Modality
    fold: int
    cases: Ints
    """Those outside its fold."""
    inner_folds: Ints
    """Theirs, by patient. Fold 0 decides when training stops."""
    seed: int

    @property
    def name(self) -> str:
        return f"{self.modality}_fold{self.fold + 1}"

    @property
    def taught(self) -> Ints:
        return self.cases[np.flatnonzero(self.inner_folds)]

    @property
    def inner(self) -> Ints:
        return self.cases[np.flatnonzero(self.inner_folds == 0)]

    def log_losses(self, log: Callable[[str, float, int], None], losses: Floats, step: int) -> None:
        for curve, loss in zip(("loss", "inner_loss"), losses, strict=True):
            log(f"{self.name}_{curve}", float(loss), step)


@dataclass(frozen=True)
class Draws:
    """Patches with their labels, their weights in the loss and their distortions."""

    numbers: Ints
    labels: Bools
    weights: Floats
    turns: Ints
    """0 to 3 quarter turns; 4 to 7 add a flip."""
    jitter: Floats
    """(n, 6) from -1 to 1: brightness, contrast, saturation, and a gain per channel."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Draws":
        return Draws(*(column[rows] for column in vars(self).values()))


def class_weights(labels: Bools) -> Floats:
    """Both outcomes weigh the same, so that 0.5 divides patches whatever the prevalence."""
    return np.asarray(len(labels) / (2 * np.bincount(labels)[labels.astype(int)]))


def draw(course: Course, cases: Ints, seed: tuple[int, ...]) -> Draws:
    """An epoch, shuffled. Each case gives the same number of patches, or slides would rule."""
    rng = np.random.default_rng(seed)
    quota = min(round(float(course.patches.counts[cases].mean())), _MOST_PER_CASE)
    numbers = rng.permutation(
        np.concatenate(
            [np.resize(rng.permutation(course.patches.in_case(case)), quota) for case in cases]
        )
    )
    labels = course.outcome[course.patches.case_of(numbers)]
    turns, jitter = rng.integers(8, size=len(numbers)), rng.uniform(-1, 1, (len(numbers), 6))
    return Draws(numbers, labels, class_weights(labels), turns, jitter)
