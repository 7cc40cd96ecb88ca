"""Running functions on the Dask cluster, so that one bad item harms no other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from thyroflow.infra.storage import Store

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
LogMetric = Callable[[str, float, int], None]


@dataclass(frozen=True)
class WorkerFailure:
    """An item that crashed, hung or ran out of memory, also when it was tried alone."""

    reason: str
    """Such as "crashed its process (Segmentation fault)". It names no patient or file."""


class Cluster:
    """Dask is imported only on connecting, so that a command which needs none stays quick."""

    def __init__(
        self, address: str, tls: Path, say: Callable[[str], None], cache: Store | None = None
    ) -> None:
        """`cache` is given when the workers are on other machines, which must all see it."""
        from thyroflow.infra.execution.crew import Crew

        self._crew = Crew(address, tls, say)
        self._remote = cache is not None
        if cache is not None:
            cache.write("shared", b"Workers look for this file to see that they share the cache.\n")
            self.require_sight([cache.address("shared")])

    @property
    def size(self) -> int:
        """The number of worker processes that may take work now."""
        return sum(self._crew.slots(gpu=False).values())

    def require_sight(self, locations: Iterable[str | Path]) -> None:
        """From now on, refuse every worker that cannot see what this machine sees of these."""
        if self._remote:
            self._crew.require_sight(map(str, locations))

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        *,
        seconds: float | None = None,
        gpu: bool = False,
        urgent: bool = False,
        on_done: Callable[[int], None] | None = None,
    ) -> list[Result | WorkerFailure]:
        """`function(shared, item)` for each item, in order. `shared` reaches each worker once.

        `seconds` limits one item's running time. `gpu` keeps to the workers with a GPU, if there
        are any. `on_done` gets the number of items that have just been finished. An exception
        from `function` stops the rest and is raised here.
        """
        from thyroflow.infra.execution.mapping import Mapping

        if not len(items):
            return []
        with self._crew.shift(function, shared) as shift:
            return Mapping(shift, items, seconds, gpu, on_done).run()

    def run_distributed(
        self,
        function: Callable[[Shared, Item, int, int, str, LogMetric], Result],
        shared: Shared,
        jobs: Sequence[Item],
        log_metric: LogMetric,
    ) -> list[Result]:
        """Run `function(shared, job, rank, size, rendezvous, log_metric)` on a group for each job.

        Returns what each rank 0 returned. A job that loses a member starts again, perhaps in a
        group of another size. `rendezvous` is a free `host:port` on rank 0, or "" if it is alone.
        """
        from thyroflow.infra.execution.groups import Groups

        if not len(jobs):
            return []
        with self._crew.shift(function, shared) as shift:
            return Groups(shift, jobs, log_metric).run()

    def close(self) -> None:
        self._crew.close()
