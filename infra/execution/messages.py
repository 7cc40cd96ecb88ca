"""What passes between a command, a Dask worker and its processes.

Functions, items, results and exceptions may name patients. They travel as opaque bytes, so
that Dask has nothing to quote in a log.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle

LogMetric = Callable[[str, float, int], None]


@dataclass(frozen=True)
class WorkerFailure:
    """An item that crashed, hung or ran out of memory, also when it was tried alone."""

    reason: str
    """Such as "crashed its process (Segmentation fault)". It names no patient or file."""


class Pickled:
    def __init__(self, value: object) -> None:
        self.content: bytes = cloudpickle.dumps(value)

    def load(self) -> Any:
        return pickle.loads(self.content)


@dataclass(frozen=True)
class Returned:
    value: Pickled


@dataclass(frozen=True)
class Raised:
    error: Pickled


@dataclass(frozen=True)
class Died:
    """The process died before it replied."""

    reason: str
    """Completes the sentence "The work ..."."""
    external: bool = False
    """Whether something other than the item may have killed it."""


@dataclass(frozen=True)
class Call:
    item: Pickled
    rank: tuple[int, int, str] | None = None
    """Rank, size and rendezvous, for a process in a group."""


Outcome = Returned | Raised | Died
