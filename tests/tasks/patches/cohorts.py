"""Small synthetic cohorts, and what tests run on workers."""

import os
import signal
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.patches.dataset import PatchDataset
from thyroflow.tasks.patches.sampling import FoldJob, TrainingSetup, sample_epoch
from thyroflow.tasks.synthetic.clusters import DEMO

SETTINGS = tomllib.loads(DEMO.settings)
JOB = FoldJob("colour", 0, np.arange(20), np.arange(20) // 2 % 5, seed=0)


def noise_case(rng, *, shift=0, modalities=("colour",), count=4):
    """Patches of noise in a row, `shift` grey levels darker than usual."""
    colour = (rng.integers(100, 200, (count, 32, 32, 3)) - shift).astype(np.uint8)
    pixels = {"colour": colour, "ri": colour[..., 0]}
    cells = np.array([(0, 0, column) for column in range(count)])
    return ({m: pixels[m] for m in modalities} | {"cells": cells, "grid": np.array([0.5, 16])},)


def labelled(arrays, outcome, patients=None, **covariates):
    table = pd.DataFrame(covariates, index=range(len(outcome)))
    data = Dataset(table, covariates=tuple(covariates), arrays=tuple(arrays))
    patients = np.arange(len(outcome)) if patients is None else patients
    return Labelled(data, np.asarray(outcome, bool), patients)


def darker_cancers(count, modalities=("colour",), seed=0):
    rng, outcome = np.random.default_rng(seed), np.arange(count) % 2
    cases = [
        noise_case(
            rng, shift=int(20 * y + rng.integers(25)), modalities=modalities, count=n % 4 + 2
        )
        for n, y in enumerate(outcome)
    ]
    return labelled(cases, outcome)


def setup(backbone="small", **changes):
    cases = darker_cancers(20)
    usual = TrainingSetup(
        4, 4, 7, 1e-3, PatchDataset.of(cases.data.arrays), cases.outcome, backbone, None
    )
    return replace(usual, **changes)


def small_weights(folder):
    from thyroflow.tasks.networks.backbones import encoder_layers, weights_of

    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 0.15, value.shape).astype(np.float32) if "conv" in name else value
        for name, value in weights_of(encoder_layers("small")).items()
    }
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    return str(folder)


def gradients(setup, sizes, rank):
    """The group's size, and the gradients of batches of these sizes."""
    import torch

    from thyroflow.tasks.networks.process_group import joined
    from thyroflow.tasks.networks.trainer import Trainer
    from thyroflow.tasks.patches.objective import PatchObjective

    with joined(rank) as group:
        trainer = Trainer(PatchObjective(setup, JOB), group)
        # The output layer starts at zero, which would hide the encoder's gradients.
        # So would one large enough to saturate the loss.
        weight = trainer.network.output.weight
        weight.data[:] = torch.linspace(-1, 1, weight.numel()) / weight.numel()
        found = []
        for size in sizes:
            trainer.backward(sample_epoch(setup, JOB.training_cases, (0,))[:size])
            found.append([p.grad.numpy().copy() for p in trainer.network.parameters()])
        return group.size, found


def listeners(_, __, rank):
    """The addresses at which rank 0 has begun to listen since it joined."""
    import psutil

    from thyroflow.tasks.networks.process_group import joined

    def listening():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before = listening()
    with joined(rank) as group:
        found = listening() - before
        group.total(1)
    return {address.ip for address in found}


@dataclass
class Deadly(Mapping):
    """Arrays that kill the first process to learn from them once `armed` has a file in it."""

    arrays: dict
    armed: Path
    death: Path

    def __getitem__(self, name):
        if any(self.armed.rglob("*.safetensors")):
            try:
                self.death.touch(exist_ok=False)
            except FileExistsError:
                return self.arrays[name]
            os.kill(os.getpid(), signal.SIGKILL)
        return self.arrays[name]

    def __iter__(self):
        return iter(self.arrays)

    def __len__(self):
        return len(self.arrays)
