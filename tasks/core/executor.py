"""How a learner reaches the outside: flows fill this with Dask and MLflow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Checkpoints(Protocol):
    """Named blobs that outlive a worker or a killed command, for this training alone."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None:
        """Store `content` whole or not at all."""


@dataclass(frozen=True)
class Rank:
    """One worker's place in a group that runs a job together."""

    index: int
    world_size: int
    rendezvous: str
    """`host:port` at which rank 0 may listen; empty for a group of one."""
    log_metric: Callable[[str, float, int], None]


class Executor(Protocol):
    @property
    def checkpoints(self) -> Checkpoints:
        """May be sent to workers."""

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        *,
        gpu: bool = False,
    ) -> list[Result]:
        """`function(shared, item)` for each item, in order. `shared` reaches each worker once.

        An item costs about 5 ms to hand out, so batch smaller work. `gpu` prefers workers
        that have one.
        """

    def run_distributed(
        self,
        function: Callable[[Shared, Item, Rank], Result],
        shared: Shared,
        jobs: Sequence[Item],
    ) -> list[Result]:
        """Run each job on a group of workers at once, and return what each rank 0 returned.

        A job that loses a rank starts again, perhaps in a group of another size.
        """

    def log_metric(self, name: str, value: float, step: int) -> None: ...


class _InMemory(dict[str, bytes]):
    def read(self, name: str) -> bytes | None:
        return self.get(name)

    def write(self, name: str, content: bytes) -> None:
        self[name] = content


@dataclass(frozen=True)
class SerialExecutor:
    """Runs everything in this process: for work that is already on a worker, and for tests."""

    checkpoints: Checkpoints = field(default_factory=_InMemory)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        *,
        gpu: bool = False,
    ) -> list[Result]:
        return [function(shared, item) for item in items]

    def run_distributed(
        self,
        function: Callable[[Shared, Item, Rank], Result],
        shared: Shared,
        jobs: Sequence[Item],
    ) -> list[Result]:
        return [function(shared, job, Rank(0, 1, "", self.log_metric)) for job in jobs]

    def log_metric(self, name: str, value: float, step: int) -> None:
        self.metrics.append((name, value, step))
