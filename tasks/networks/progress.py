"""How far one network's training has come. As safetensors, this is its checkpoint."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.networks.lessons import Course, Job
from thyroflow.tasks.networks.trunk import Weights


@dataclass(frozen=True)
class Progress:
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


def checkpoint_name(course: Course, job: Job) -> str:
    """Strata and candidates share one training's checkpoints, and must not take up each other's."""
    pace = course.epochs, course.patience, course.batch_size, course.learning_rate
    digest = hashlib.sha256(repr((course.backbone, pace, job.seed)).encode())
    example = course.patches.pixels(job.modality, course.patches.case_starts[job.cases[:1]])
    start = course.start.weights.values() if course.start else ()
    for array in (
        course.outcome,
        course.patches.counts,
        job.cases,
        job.inner_folds,
        example,
        *start,
    ):
        digest.update(array.tobytes())
    return f"{job.name}-{digest.hexdigest()[:16]}.safetensors"
