"""Patches on disk, as the extractor leaves them and as the networks stream them.

Each part of a case that kept any patch has these arrays:

- `colour`: (n, y, x, RGB) and `ri`: (n, y, x), as uint8, where the case has that modality;
- `cells`: (n, 3), each patch's picture, and its row and column on that picture's grid;
- `grid`: the micrometres per pixel, and the pixels from one patch to the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.networks.spec import Pixels

Modality = Literal["colour", "ri"]
MODALITIES: tuple[Modality, ...] = ("colour", "ri")
COLUMNS: dict[Modality, str] = {"colour": "image", "ri": "ri"}
LABELS: dict[Modality, str] = {"colour": "colour", "ri": "RI"}
N_PATCHES = "n_patches"
"""A case's only feature, besides any of its nuclei."""

_BATCH_PIXELS = 8 * 256**2
"""Per batch of inference. Larger batches fall out of a processor's cache."""


def modalities_of(case: Sequence[Arrays]) -> tuple[Modality, ...]:
    return tuple(
        modality for modality in MODALITIES if any(modality in list(part) for part in case)
    )


@dataclass(frozen=True, eq=False)
class PatchDataset:
    """The patches of some cases, numbered from 0 case by case. No file is held open."""

    parts: tuple[Arrays, ...]
    part_starts: Ints
    case_starts: Ints
    """Both end with the number of patches."""

    @classmethod
    def of(cls, cases: Sequence[Sequence[Arrays]]) -> Self:
        parts = tuple(part for case in cases for part in case)
        starts = np.cumsum([0, *(len(part["cells"]) for part in parts)])
        return cls(parts, starts, starts[np.cumsum([0, *map(len, cases)])])

    def __len__(self) -> int:
        return int(self.part_starts[-1])

    @property
    def counts(self) -> Ints:
        """Patches per case."""
        return np.diff(self.case_starts)

    @cached_property
    def side_px(self) -> int:
        return int(self.parts[0][modalities_of(self.parts[:1])[0]].shape[1])

    @property
    def um_per_px(self) -> float:
        return float(self.parts[0]["grid"][0])

    @property
    def stride_px(self) -> int:
        return int(self.parts[0]["grid"][1])

    def in_case(self, case: int) -> Ints:
        return np.arange(self.case_starts[case], self.case_starts[case + 1])

    def case_of(self, numbers: Ints) -> Ints:
        return np.searchsorted(self.case_starts, numbers, side="right") - 1

    def read(self, name: str, numbers: Ints) -> NDArray[np.generic]:
        """The rows of one array for these patches, in their order."""
        owners = np.searchsorted(self.part_starts, numbers, side="right") - 1
        order = np.argsort(owners, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        rows = [
            self.parts[owner][name][numbers[run] - self.part_starts[owner]]
            for run in runs
            for owner in owners[run[:1]]
        ]
        return np.concatenate(rows)[np.argsort(order)]

    def pixels(self, modality: Modality, numbers: Ints) -> Pixels:
        return np.asarray(self.read(modality, numbers), dtype=np.uint8)

    def cells(self, numbers: Ints) -> Ints:
        return np.asarray(self.read("cells", numbers), dtype=np.int64)

    def batches(self, modality: Modality, numbers: Ints) -> Iterator[Pixels]:
        size = max(1, _BATCH_PIXELS // self.side_px**2)
        for start in range(0, len(numbers), size):
            yield self.pixels(modality, numbers[start : start + size])
