"""The learners' executor, on a Dask cluster."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from thyroflow.flows.terminal import progress, say
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import Cluster, LogMetric, WorkerFailure
from thyroflow.infra.storage import Store
from thyroflow.tasks.core.executor import Checkpoints, Item, Rank, Result, Shared
from thyroflow.tasks.networks.checkpoint import SECONDS_LEFT


@dataclass(frozen=True)
class CachedCheckpoints:
    """Under the training's fingerprint, where the same training finds them after a kill."""

    cache: Store
    fingerprint: str

    def read(self, name: str) -> bytes | None:
        return self.cache.read(self._prefix + name)

    def write(self, name: str, content: bytes) -> None:
        self.cache.write(self._prefix + name, content)

    def clear(self) -> None:
        self.cache.delete(entry.key for entry in self.cache.keys(self._prefix))

    @property
    def _prefix(self) -> str:
        return f"checkpoints/{self.fingerprint}/"


@dataclass(frozen=True)
class DaskExecutor:
    cluster: Cluster
    checkpoints: Checkpoints
    logger: LogMetric

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        *,
        gpu: bool = False,
    ) -> list[Result]:
        with progress("Fitting", len(items)) as done:
            results = self.cluster.map(function, shared, items, gpu=gpu, on_done=done)
        for result in results:
            if isinstance(result, WorkerFailure):
                raise ServiceError(f"A step of training {result.reason}, also when it ran alone.")
        return [result for result in results if not isinstance(result, WorkerFailure)]

    def run_distributed(
        self,
        function: Callable[[Shared, Item, Rank], Result],
        shared: Shared,
        jobs: Sequence[Item],
    ) -> list[Result]:
        told = False

        def log(name: str, value: float, step: int) -> None:
            nonlocal told
            if name != SECONDS_LEFT:
                self.logger(name, value, step)
            elif not told:
                told = True
                turns = math.ceil(len(jobs) / max(1, self.cluster.processes))
                say(_estimate(len(jobs), turns * value))

        return self.cluster.run_distributed(_as_rank, (function, shared), jobs, log)

    def log_metric(self, name: str, value: float, step: int) -> None:
        self.logger(name, value, step)


def _estimate(networks: int, seconds: float) -> str:
    time = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
    return (
        f"On CPUs, training {networks} network{'s' * (networks > 1)} will take about {time}, or "
        "less if it stops early. It can be interrupted, and goes on from its last epoch. A GPU or "
        "fewer epochs would shorten it."
    )


def _as_rank(
    work: tuple[Callable[[Shared, Item, Rank], Result], Shared], job: Item, *place: Any
) -> Result:
    function, shared = work
    return function(shared, job, Rank(*place))
