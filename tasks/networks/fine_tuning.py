"""`train_layers = "all"`: one job on a group of workers for each fold and modality."""

from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.executor import Checkpoints, Executor, Rank
from thyroflow.tasks.networks.lessons import Course, Job
from thyroflow.tasks.networks.trunk import Network, Trunk


def fine_tune(
    course: Course, jobs: Sequence[Job], executor: Executor
) -> list[tuple[Network, Floats]]:
    """Each job's network, and its losses by epoch."""
    return executor.run_distributed(_train, (course, executor.checkpoints), jobs)


def _train(shared: tuple[Course, Checkpoints], job: Job, rank: Rank) -> tuple[Network, Floats]:
    from thyroflow.tasks.networks.training import train

    progress = train(*shared, job, rank)
    best = progress.best
    layers = {key.removeprefix("trunk."): best[key] for key in best if key.startswith("trunk.")}
    weight, bias = best["output.weight"][0].astype(np.float64), float(best["output.bias"][0])
    return Network(Trunk(shared[0].backbone, layers), weight, bias), progress.losses
