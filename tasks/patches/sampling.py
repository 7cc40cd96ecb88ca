"""What one network learns from, and in which order. Nothing here depends on the workers."""

from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.networks.encoder import Encoder
from thyroflow.tasks.networks.spec import Backbone, Hyperparameters
from thyroflow.tasks.patches.dataset import Modality, PatchDataset

_MOST_PER_CASE = 256


@dataclass(frozen=True)
class TrainingSetup(Hyperparameters):
    """What the networks of all folds and modalities have in common."""

    patches: PatchDataset
    outcome: Bools
    """Per case."""
    backbone: Backbone
    start: Encoder | None
    """None for random weights."""


@dataclass(frozen=True)
class FoldJob:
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
    def training_cases(self) -> Ints:
        return self.cases[np.flatnonzero(self.inner_folds)]

    @property
    def inner(self) -> Ints:
        return self.cases[np.flatnonzero(self.inner_folds == 0)]


@dataclass(frozen=True)
class Samples:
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

    def __getitem__(self, rows: slice) -> "Samples":
        return Samples(*(column[rows] for column in vars(self).values()))


def class_weights(labels: Bools) -> Floats:
    """Both outcomes weigh the same, so that 0.5 divides patches whatever the prevalence."""
    return np.asarray(len(labels) / (2 * np.bincount(labels)[labels.astype(int)]))


def sample_epoch(setup: TrainingSetup, cases: Ints, seed: tuple[int, ...]) -> Samples:
    """An epoch, shuffled. Each case gives the same number of patches, or slides would rule."""
    rng = np.random.default_rng(seed)
    quota = min(round(float(setup.patches.counts[cases].mean())), _MOST_PER_CASE)
    numbers = rng.permutation(
        np.concatenate(
            [np.resize(rng.permutation(setup.patches.in_case(case)), quota) for case in cases]
        )
    )
    labels = setup.outcome[setup.patches.case_of(numbers)]
    turns, jitter = rng.integers(8, size=len(numbers)), rng.uniform(-1, 1, (len(numbers), 6))
    return Samples(numbers, labels, class_weights(labels), turns, jitter)
