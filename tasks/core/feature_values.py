"""A case's features as one array under names that it shares with the other cases."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class FeatureValues(Mapping[str, float]):
    """A dictionary of a thousand values takes seven times the memory, and long to unpickle."""

    __slots__ = ("_names", "numbers", "positions")

    def __init__(self, names: bytes, numbers: bytes) -> None:
        self._names, self.positions = _unpacked(names)
        self.numbers = memoryview(numbers).cast("d")

    @classmethod
    def of(cls, values: Mapping[str, float]) -> Self:
        return cls(_packed(tuple(values)), np.fromiter(values.values(), np.float64).tobytes())

    def __getitem__(self, name: str) -> float:
        return self.numbers[self.positions[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._names, self.numbers.obj)

    def __repr__(self) -> str:
        return repr(dict(self))


def names_in(rows: Iterable[Mapping[str, object]]) -> tuple[str, ...]:
    """In the order in which they first occur."""
    keyed = (row.positions if isinstance(row, FeatureValues) else row for row in rows)
    return tuple(dict.fromkeys(chain.from_iterable({id(each): each for each in keyed}.values())))


def matrix(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> NDArray[np.float64]:
    """(rows, names), with NaN where a row lacks a name or has None."""
    found = np.empty((len(rows), len(names)))
    picks: dict[int, NDArray[np.int64]] = {}
    for out, row in zip(found, rows, strict=True):
        if isinstance(row, FeatureValues):
            if (layout := id(row.positions)) not in picks:
                picks[layout] = np.fromiter(map(row.positions.get, names, repeat(-1)), np.int64)
            out[:] = np.append(row.numbers, np.nan)[picks[layout]]
        else:
            out[:] = list(map(row.get, names))
    return found


@lru_cache(maxsize=64)
def _packed(names: tuple[str, ...]) -> bytes:
    return zlib.compress(json.dumps(names).encode())


@lru_cache(maxsize=64)
def _unpacked(names: bytes) -> tuple[bytes, dict[str, int]]:
    return names, {name: at for at, name in enumerate(json.loads(zlib.decompress(names)))}
