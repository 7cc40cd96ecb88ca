"""Running functions on the Dask cluster, so that one bad item harms no other."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from thyroflow.infra.execution.messages import LogMetric, WorkerFailure
from thyroflow.infra.storage import Store

__all__ = ["Cluster", "LogMetric", "WorkerFailure"]

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Cluster:
    """Dask is imported only on connecting, so that a command which needs none stays quick."""

    def __init__(
        self,
        address: str,
        tls: Path,
        say: Callable[[str], None],
        cache: Store | None = None,
        private_network: bool = False,
    ) -> None:
        """`cache` is given when the workers are on other machines, which must all see it."""
        from thyroflow.infra.execution.connection import Connection

        self._connection = Connection(address, tls, say)
        self._remote, self._private_network = cache is not None, private_network
        if cache is not None:
            cache.write("shared", b"Workers look for this file to see that they share the cache.\n")
            self.require_sight([cache.address("shared")])

    def require_sight(self, locations: Iterable[str | Path]) -> None:
        """From now on, refuse every worker that cannot read what this machine can of these."""
        if self._remote:
            self._connection.require_readable(map(str, locations))

    @property
    def processes(self) -> int:
        """As last counted."""
        return sum(self._connection.threads.values())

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
        are any. `urgent` items do not wait for other work, even on a busy cluster. `on_done` gets
        the number of items just finished. An exception stops the rest and is raised here.
        """
        from thyroflow.infra.execution.batches import BatchedMap
        from thyroflow.infra.execution.futures import Futures

        if not len(items):
            return []
        with closing(Futures(self._connection, function, shared, gpu, urgent)) as futures:
            return BatchedMap(futures, items, seconds).run(on_done)

    def run_distributed(
        self,
        function: Callable[[Shared, Item, int, int, str, LogMetric], Result],
        shared: Shared,
        jobs: Sequence[Item],
        log_metric: LogMetric,
    ) -> list[Result]:
        """Run `function(shared, job, rank, size, rendezvous, log_metric)` on a group for each job.

        Returns what each rank 0 returned. A job that loses a rank starts again, perhaps in a
        group of another size. `rendezvous` is a free `host:port` on rank 0, or "" if it is alone.
        Unless the network is private, a group stays on one machine.
        """
        from thyroflow.infra.execution.futures import Futures
        from thyroflow.infra.execution.groups import Groups

        with closing(Futures(self._connection, function, shared, gpu=True)) as futures:
            return Groups(futures, jobs, log_metric, self._private_network).run()

    def close(self) -> None:
        self._connection.close()
