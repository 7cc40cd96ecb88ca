"""What the trainer needs to teach a classifier of patches: batches, augmentation and loss."""

import hashlib

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.backbones import intensities
from thyroflow.tasks.networks.spec import Hyperparameters, Pixels
from thyroflow.tasks.patches.sampling import FoldJob, Samples, TrainingSetup, sample_epoch

_STRENGTHS = (0.1, 0.1, 0.1, 0.03, 0.03, 0.03)
"""The largest relative change for each column of `Samples.jitter`."""


class PatchObjective:
    def __init__(self, setup: TrainingSetup, job: FoldJob) -> None:
        self.setup, self.job, self.name = setup, job, job.name
        self.hyperparameters: Hyperparameters = setup

    def checkpoint_name(self) -> str:
        """Strata and candidates share a training's checkpoints, and must not take each other's."""
        setup, job, patches = self.setup, self.job, self.setup.patches
        settings = setup.epochs, setup.patience, setup.batch_size, setup.learning_rate
        digest = hashlib.sha256(repr((setup.backbone, *settings, job.seed)).encode())
        example = patches.pixels(job.modality, patches.case_starts[job.cases[:1]])
        start = setup.start.weights.values() if setup.start else ()
        for array in (setup.outcome, patches.counts, job.cases, job.inner_folds, example, *start):
            digest.update(array.tobytes())
        return f"{job.name}-{digest.hexdigest()[:16]}.safetensors"

    def initial_network(self) -> nn.Module:
        setup, job = self.setup, self.job
        network = backbones.Classifier(setup.backbone)
        if setup.start is None:
            batch = sample_epoch(setup, job.training_cases, (job.seed, 0))[: setup.batch_size]
            inputs = self.inputs(batch, torch.device("cpu"), augment=False)
            backbones.randomise(network.encoder, inputs, job.seed)
        else:
            network.encoder.load_state_dict(backbones.tensors_of(setup.start.weights))
        return network

    def training_examples(self, epoch: int) -> Samples:
        return sample_epoch(self.setup, self.job.training_cases, (self.job.seed, 1, epoch))

    def inner_examples(self) -> Samples:
        return sample_epoch(self.setup, self.job.inner, (self.job.seed, 2))

    def inputs(self, batch: Samples, device: torch.device, augment: bool) -> Tensor:
        pixels = self.setup.patches.pixels(self.job.modality, batch.numbers)
        light = augmented(pixels, batch, device) if augment else intensities(pixels, device)
        return backbones.standardised(light)

    def summed_loss(self, outputs: Tensor, batch: Samples) -> Tensor:
        labels, weights = outputs.new_tensor(batch.labels), outputs.new_tensor(batch.weights)
        return binary_cross_entropy_with_logits(outputs, labels, weights, reduction="sum")


def augmented(pixels: Pixels, samples: Samples, device: torch.device) -> Tensor:
    """(n, 3, y, x) from 0 to 1. A refractive index is a measurement, so it is only moved."""
    moved = [
        np.rot90(patch[::-1] if turn >= 4 else patch, turn)
        for patch, turn in zip(pixels, samples.turns, strict=True)
    ]
    batch = intensities(np.ascontiguousarray(moved), device)
    if pixels.ndim == 3:
        return batch
    factors = batch.new_tensor(1 + samples.jitter * _STRENGTHS)[..., None, None]
    brightness, contrast, saturation, gains = factors.split([1, 1, 1, 3], dim=1)
    batch = batch.mean(dim=1, keepdim=True).lerp(batch, saturation)
    batch = batch.mean(dim=(1, 2, 3), keepdim=True).lerp(batch, contrast)
    batch.mul_(brightness * gains).clamp_(0, 1)
    return batch.contiguous(memory_format=torch.channels_last)
