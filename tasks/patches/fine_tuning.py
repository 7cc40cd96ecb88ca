"""`train_layers = "all"`: one job on a group of workers for each fold and modality."""

from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.executor import Checkpoints, Executor, Rank
from thyroflow.tasks.networks.encoder import Encoder, Network
from thyroflow.tasks.patches.sampling import FoldJob, TrainingSetup


def fine_tune(
    setup: TrainingSetup, jobs: Sequence[FoldJob], executor: Executor
) -> list[tuple[Network, Floats]]:
    """Each job's network, and its losses by epoch."""
    return executor.run_distributed(_train, (setup, executor.checkpoints), jobs)


def _train(
    shared: tuple[TrainingSetup, Checkpoints], job: FoldJob, rank: Rank
) -> tuple[Network, Floats]:
    from thyroflow.tasks.networks.trainer import train
    from thyroflow.tasks.patches.objective import PatchObjective

    setup, checkpoints = shared
    checkpoint = train(PatchObjective(setup, job), checkpoints, rank)
    best = checkpoint.best
    layers = {key.removeprefix("encoder."): best[key] for key in best if key.startswith("encoder.")}
    weight, bias = best["output.weight"][0].astype(np.float64), float(best["output.bias"][0])
    return Network(Encoder(setup.backbone, layers), weight, bias), checkpoint.losses
