"""What passes between a command, a Dask worker and its processes.

Functions, items, results and exceptions may name patients. They travel as opaque bytes, so
that Dask has nothing to quote in a log.
"""

import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle


class Pickled:
    def __init__(self, value: object) -> None:
        self.content: bytes = cloudpickle.dumps(value)

    def open(self) -> Any:
        return pickle.loads(self.content)


@dataclass(frozen=True)
class Returned:
    value: Pickled


@dataclass(frozen=True)
class Raised:
    error: Pickled


@dataclass(frozen=True)
class Ended:
    """The process ended before it answered."""

    reason: str
    """Completes the sentence "The work ..."."""
    outside: bool = False
    """Whether something other than the item may well have ended it."""


@dataclass(frozen=True)
class Metric:
    name: str
    value: float
    step: int


@dataclass(frozen=True)
class Load:
    """Asks a process to keep a function and its shared argument."""

    work: Pickled


@dataclass(frozen=True)
class Call:
    item: Pickled
    place: tuple[int, int, str] | None = None
    """Rank, size and rendezvous, for a member of a group."""


Outcome = Returned | Raised | Ended
