"""Trains every layer of one network, on a group of workers.

Normalisation layers keep their statistics, and every rank draws the same batches and takes its
share of each. So the gradients are those of one worker, whatever the size of the group.
"""

import statistics
import time
from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Checkpoints, Rank
from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.checkpoint import SECONDS_LEFT, Checkpoint, log_losses
from thyroflow.tasks.networks.process_group import ProcessGroup, joined
from thyroflow.tasks.networks.spec import Hyperparameters

_TIMED_STEPS = 5
"""Their median leaves out the first, which is slow for setting things up."""
_LONG_SECONDS = 120


class Batch(Protocol):
    """References to examples, cheap enough for every rank to hold a whole epoch's."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> Self: ...


Examples = TypeVar("Examples", bound=Batch)


class Objective(Protocol[Examples]):
    """One network, its examples and its loss. Nothing in it may depend on the workers."""

    name: str
    hyperparameters: Hyperparameters

    def checkpoint_name(self) -> str:
        """It differs wherever the data or the settings do."""

    def initial_network(self) -> nn.Module: ...

    def training_examples(self, epoch: int) -> Examples: ...

    def inner_examples(self) -> Examples:
        """Those whose loss decides when training stops."""

    def inputs(self, batch: Examples, device: torch.device, augment: bool) -> Tensor: ...

    def summed_loss(self, outputs: Tensor, batch: Examples) -> Tensor: ...


class Trainer(Generic[Examples]):
    """One rank's copy of the network and its optimiser."""

    def __init__(
        self,
        objective: Objective[Examples],
        group: ProcessGroup,
        log_metric: Callable[[str, float, int], None] | None = None,
    ) -> None:
        self.objective, self.group, self._log_metric = objective, group, log_metric
        self._seconds_per_example: list[float] = []
        self.network = backbones.placed(objective.initial_network(), group.device)
        self.parallel = self.network
        if group.size > 1:
            self.parallel = nn.parallel.DistributedDataParallel(
                self.network, broadcast_buffers=False
            )
        betas = objective.hyperparameters.momentum, 0.999
        self.optimiser = torch.optim.Adam(self.network.parameters(), betas=betas, fused=True)
        self.mixed = group.device.type == "cuda"
        # bfloat16 needs no loss scaling, and ranks may hold cards of different ages.
        lacking = group.total(self.mixed and not torch.cuda.is_bf16_supported(False))
        self.precision = torch.float16 if lacking else torch.bfloat16
        self.scaler = torch.amp.GradScaler(group.device.type, enabled=bool(lacking))

    def backward(self, batch: Examples) -> float:
        """Leave the gradients of the whole batch's mean loss; return this share's summed loss."""
        group = self.group
        # A rank left without an example must still join the exchange of gradients.
        idle = group.rank >= len(batch)
        share = batch[:1] if idle else batch[group.rank :: group.size]
        loss = self._loss(self.parallel, share, augment=True) * (not idle)
        self.optimiser.zero_grad()
        # The exchange averages over the ranks.
        self.scaler.scale(loss * group.size / len(batch)).backward()
        return float(loss.detach())

    def learn(self, epoch: int) -> float:
        """One epoch, and its mean loss."""
        settings = self.objective.hyperparameters
        examples, loss = self.objective.training_examples(epoch), 0.0
        for start in range(0, len(examples), settings.batch_size):
            batch, started = examples[start : start + settings.batch_size], time.monotonic()
            progress = (start + len(batch) / 2) / len(examples)
            self.optimiser.param_groups[0]["lr"] = settings.rate(epoch, progress)
            loss += self.backward(batch)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            if len(self._seconds_per_example) < _TIMED_STEPS:
                self._time_step((time.monotonic() - started) / len(batch), len(examples), epoch)
        return self.group.total(loss) / len(examples)

    def _time_step(self, seconds_per_example: float, examples: int, epoch: int) -> None:
        """After the first few steps on CPUs, report how long all epochs would take."""
        timed = self._seconds_per_example
        timed.append(seconds_per_example)
        if len(timed) == _TIMED_STEPS and self._log_metric and self.group.device.type == "cpu":
            # An inner example needs only the forward pass, which is a third of a step.
            each_epoch = examples + len(self.objective.inner_examples()) / 3
            epochs = self.objective.hyperparameters.epochs - epoch
            if (seconds := statistics.median(timed) * each_epoch * epochs) > _LONG_SECONDS:
                self._log_metric(SECONDS_LEFT, seconds, 0)

    @torch.no_grad()
    def inner_loss(self) -> float:
        examples, size = self.objective.inner_examples(), self.objective.hyperparameters.batch_size
        share = examples[self.group.rank :: self.group.size]
        batches = (share[start : start + size] for start in range(0, len(share), size))
        loss = sum(float(self._loss(self.network, batch, augment=False)) for batch in batches)
        return self.group.total(loss) / len(examples)

    def _loss(self, network: nn.Module, batch: Examples, augment: bool) -> Tensor:
        inputs = self.objective.inputs(batch, self.group.device, augment)
        with torch.autocast(inputs.device.type, self.precision, enabled=self.mixed):
            outputs = network(inputs).float()
        return self.objective.summed_loss(outputs, batch)

    def advance(self, before: Checkpoint | None) -> Checkpoint:
        """Train for one more epoch."""
        earlier = np.empty((0, 2)) if before is None else before.losses
        losses = np.vstack([earlier, [self.learn(len(earlier)), self.inner_loss()]])
        if not np.isfinite(losses).all():
            name, cure = self.objective.name, self.objective.hyperparameters.if_diverging
            raise InputError(f"The network {name} diverged in epoch {len(losses)}. {cure}")
        latest = backbones.weights_of(self.network)
        improved = losses[:, 1].argmin() == len(earlier)
        best = latest if before is None or improved else before.best
        state = {
            f"{number}.{name}": value.cpu().numpy()
            for number, values in self.optimiser.state_dict()["state"].items()
            for name, value in values.items()
        }
        checkpoint = Checkpoint(losses, best, latest, state)
        settings = self.objective.hyperparameters
        if len(losses) == settings.epochs or checkpoint.epochs_since_best >= settings.patience:
            return Checkpoint(losses, best, {}, {})
        return checkpoint

    def restore(self, checkpoint: Checkpoint) -> None:
        self.network.load_state_dict(backbones.tensors_of(checkpoint.latest))
        parameters = list(self.network.parameters())
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in backbones.tensors_of(checkpoint.optimiser).items():
            number, name = key.split(".")
            # The fused step walks a parameter and its moments in memory order.
            laid_out = (
                torch.empty_like(parameters[int(number)]).copy_(value) if value.ndim else value
            )
            state.setdefault(int(number), {})[name] = laid_out
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})


def train(objective: Objective[Examples], checkpoints: Checkpoints, rank: Rank) -> Checkpoint:
    """Go on from the network's checkpoint, if it has one, until training is over."""
    name, first = objective.checkpoint_name(), rank.index == 0
    with joined(rank) as group:
        # One reader, or a write by an earlier attempt could put ranks in different epochs.
        stored = group.from_first((checkpoints.read(name) if first else None) or b"")
        checkpoint = Checkpoint.from_bytes(stored) if stored else None
        if checkpoint is not None and not checkpoint.latest:
            return checkpoint
        trainer = Trainer(objective, group, rank.log_metric if first else None)
        if checkpoint is not None:
            trainer.restore(checkpoint)
        while checkpoint is None or checkpoint.latest:
            checkpoint = trainer.advance(checkpoint)
            if first:
                checkpoints.write(name, checkpoint.to_bytes())
                losses = checkpoint.losses
                log_losses(rank.log_metric, objective.name, losses[-1], len(losses))
        return checkpoint
