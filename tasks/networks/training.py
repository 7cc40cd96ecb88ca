"""Trains every layer of one network, on a group of workers.

Normalisation layers keep their statistics, and every member draws the same batches and takes its
share of each. So the gradients are those of one worker, whatever the size of the group.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Checkpoints, Rank
from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.augmentation import distorted
from thyroflow.tasks.networks.group import Group, joined
from thyroflow.tasks.networks.lessons import Course, Draws, Job, draw
from thyroflow.tasks.networks.progress import Progress, checkpoint_name


class Trainer:
    """One member's copy of the network and its optimiser."""

    def __init__(self, course: Course, job: Job, group: Group) -> None:
        self.course, self.job, self.group = course, job, group
        self.network = backbones.placed(_first_network(course, job), group.device)
        self.parallel = self.network
        if group.size > 1:
            self.parallel = nn.parallel.DistributedDataParallel(
                self.network, broadcast_buffers=False
            )
        self.optimiser = torch.optim.Adam(self.network.parameters(), betas=(0.5, 0.999), fused=True)
        self.mixed = group.device.type == "cuda"
        # bfloat16 needs no loss scaling, and members may hold cards of different ages.
        lacking = group.total(self.mixed and not torch.cuda.is_bf16_supported(False))
        self.precision = torch.float16 if lacking else torch.bfloat16
        self.scaler = torch.amp.GradScaler(group.device.type, enabled=bool(lacking))

    def backward(self, batch: Draws) -> float:
        """Leave the gradients of the whole batch's mean loss; return this share's summed loss."""
        group = self.group
        # A member left without a patch must still join the exchange of gradients.
        idle = group.rank >= len(batch)
        share = batch[:1] if idle else batch[group.rank :: group.size]
        pixels = self.course.patches.pixels(self.job.modality, share.numbers)
        loss = self._loss(self.parallel, distorted(pixels, share, group.device), share) * (not idle)
        self.optimiser.zero_grad()
        # The exchange averages over the members.
        self.scaler.scale(loss * group.size / len(batch)).backward()
        return float(loss.detach())

    def learn(self, epoch: int) -> float:
        """One epoch, and its mean loss."""
        course = self.course
        for settings in self.optimiser.param_groups:
            settings["lr"] = (
                course.learning_rate * (1 + math.cos(math.pi * epoch / course.epochs)) / 2
            )
        draws = draw(course, self.job.taught, (self.job.seed, 1, epoch))
        loss = 0.0
        for start in range(0, len(draws), course.batch_size):
            loss += self.backward(draws[start : start + course.batch_size])
            self.scaler.step(self.optimiser)
            self.scaler.update()
        return self.group.total(loss) / len(draws)

    @torch.no_grad()
    def inner_loss(self) -> float:
        course, group = self.course, self.group
        draws = draw(course, self.job.inner, (self.job.seed, 2))
        share = draws[group.rank :: group.size]
        loss = 0.0
        for start in range(0, len(share), course.batch_size):
            batch = share[start : start + course.batch_size]
            pixels = course.patches.pixels(self.job.modality, batch.numbers)
            loss += float(
                self._loss(self.network, backbones.intensities(pixels, group.device), batch)
            )
        return group.total(loss) / len(draws)

    def _loss(self, network: nn.Module, batch: Tensor, draws: Draws) -> Tensor:
        with torch.autocast(batch.device.type, self.precision, enabled=self.mixed):
            logits = network(backbones.standardised(batch)).float()
        labels, weights = logits.new_tensor(draws.labels), logits.new_tensor(draws.weights)
        return binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")

    def advance(self, before: Progress | None) -> Progress:
        """Train for one more epoch."""
        earlier = np.empty((0, 2)) if before is None else before.losses
        losses = np.vstack([earlier, [self.learn(len(earlier)), self.inner_loss()]])
        if not np.isfinite(losses).all():
            raise InputError(
                f"The network {self.job.name} diverged in epoch {len(losses)}. "
                "Lower learning_rate under [model]."
            )
        latest = backbones.weights_of(self.network)
        improved = losses[:, 1].argmin() == len(earlier)
        best = latest if before is None or improved else before.best
        state = {
            f"{number}.{name}": value.cpu().numpy()
            for number, values in self.optimiser.state_dict()["state"].items()
            for name, value in values.items()
        }
        progress = Progress(losses, best, latest, state)
        if len(losses) == self.course.epochs or progress.epochs_since_best >= self.course.patience:
            return Progress(losses, best, {}, {})
        return progress

    def restore(self, progress: Progress) -> None:
        self.network.load_state_dict(backbones.tensors_of(progress.latest))
        parameters = list(self.network.parameters())
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in backbones.tensors_of(progress.optimiser).items():
            number, name = key.split(".")
            # The fused step walks a parameter and its moments in memory order.
            laid_out = (
                torch.empty_like(parameters[int(number)]).copy_(value) if value.ndim else value
            )
            state.setdefault(int(number), {})[name] = laid_out
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})


def _first_network(course: Course, job: Job) -> nn.Module:
    network = backbones.Classifier(course.backbone)
    if course.start is None:
        numbers = draw(course, job.taught, (job.seed, 0)).numbers[: course.batch_size]
        pixels = course.patches.pixels(job.modality, numbers)
        batch = backbones.standardised(backbones.intensities(pixels, torch.device("cpu")))
        backbones.randomise(network.trunk, batch, job.seed)
    else:
        network.trunk.load_state_dict(backbones.tensors_of(course.start.weights))
    return network


def train(course: Course, checkpoints: Checkpoints, job: Job, rank: Rank) -> Progress:
    """Go on from the job's checkpoint, if it has one, until training is over."""
    name, first = checkpoint_name(course, job), rank.index == 0
    with joined(rank) as group:
        # One reader, or a write by an earlier attempt could put members in different epochs.
        stored = group.from_first((checkpoints.read(name) if first else None) or b"")
        progress = Progress.from_bytes(stored) if stored else None
        if progress is not None and not progress.latest:
            return progress
        trainer = Trainer(course, job, group)
        if progress is not None:
            trainer.restore(progress)
        while progress is None or progress.latest:
            progress = trainer.advance(progress)
            if first:
                checkpoints.write(name, progress.to_bytes())
                job.log_losses(rank.log_metric, progress.losses[-1], len(progress.losses))
        return progress
