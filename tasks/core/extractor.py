"""The first seam: from one case's files to its features."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.outline import Outline, OutlineOptions
from thyroflow.tasks.core.stored_network import StoredNetwork

OUTLINER, ENCODER = "outliner", "encoder"
EMBEDDING = "embedding_"
"""Begins the names of the features that come from an encoder."""

Part = tuple[int | float | str, ...]
"""What tells one part of a case from another, such as a region's corner. It holds no path."""

Arrays = Mapping[str, NDArray[Any]]
"""Named arrays. Once cached they are mapped from disk on access, and cheap to send to workers."""


@dataclass(frozen=True)
class Column:
    """A column of the case table that an extractor reads."""

    name: str
    kind: Literal["image", "mask", "number", "text"]
    """Cases that share the bytes of an `image` count as one patient's."""
    required: bool = True
    training_only: bool = False

    @property
    def is_file(self) -> bool:
        return self.kind in ("image", "mask")


@dataclass(frozen=True)
class Inputs:
    """All that an extractor may know of a case, by column. Empty cells are absent."""

    files: Mapping[str, Path]
    """Files or folders that exist on this machine."""
    numbers: Mapping[str, float] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Features:
    """What was measured on a part or on a whole case."""

    values: Mapping[str, float] = field(default_factory=dict)
    """NaN where a value cannot be computed; never infinite."""
    replicates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The values again, by who drew the other mask: `repeat` or `second`."""
    arrays: tuple[Arrays, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should know of a case that is used all the same; shown in `reason`."""
    outline: Outline | None = None
    """What was measured, where an outliner found it or checked it."""


@dataclass(frozen=True)
class Overlay:
    """A picture of what was measured, for `check` and `explain`."""

    caption: str
    pixels: NDArray[np.uint8]
    """(y, x, RGB), at most about 1,000 pixels a side."""
    attachments: Mapping[str, str] = field(default_factory=dict)
    """Text files to write beside the picture, by suffix, such as `.geojson`."""


class Extractor(Options):
    """Plans a case's parts, measures each and combines them. Its fields are `[features]`.

    It never sees the outcome or another case. Any step raises `CaseError` for a bad case.
    """

    cache_name: ClassVar[str]
    """Its name in cache keys, which ledgers keep. It stays when the class is renamed."""
    always_keyed: ClassVar[tuple[str, ...]] = ()
    """The options of its first release. Later ones enter a key only when they are not default."""
    revision: ClassVar[int] = 1
    """Raised when any case's features change. Stored versions are then gated again."""
    comparable_since: ClassVar[int] = 1
    """The oldest revision whose features may be trained on beside today's, for lack of files."""
    needs_arrays: ClassVar[bool] = False
    """Whether models read `Features.arrays`, which the ledger does not keep."""
    outline_options: ClassVar[type[OutlineOptions] | None] = None
    """The keys of `[outline]`, if it can learn an outliner."""
    measures_with_outliner: ClassVar[bool] = False
    """Whether the outliner changes the training cases' features, which are then measured again."""

    _networks: Mapping[str, StoredNetwork] = PrivateAttr({})
    _learns_outlines: bool = PrivateAttr(False)

    @property
    def outlines(self) -> bool:
        """Whether it has an outliner, or its study learns one."""
        return self._learns_outlines or OUTLINER in self._networks

    def learning_outlines(self) -> Self:
        copy = self.model_copy()
        copy._learns_outlines = True
        return copy

    @property
    def networks(self) -> Mapping[str, StoredNetwork]:
        """By name. A version stores them, and their digests are part of every cache key."""
        return self._networks

    @property
    def outliner(self) -> StoredNetwork | None:
        return self._networks.get(OUTLINER)

    def with_networks(self, **networks: StoredNetwork | None) -> Self:
        """With these added or replaced. None takes one away."""
        copy = self.model_copy()
        copy._networks = {name: n for name, n in {**self._networks, **networks}.items() if n}
        return copy

    def signature(self, revision: int) -> tuple[str, int, dict[str, Any]]:
        """All of the extractor that a cache key depends on."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        keyed = self.model_dump(mode="json", include={*self.always_keyed, *changed})
        if networks := self.networks:
            keyed["networks"] = {name: networks[name].digest for name in sorted(networks)}
        return self.cache_name, revision, keyed

    @abstractmethod
    def columns(self) -> tuple[Column, ...]:
        """The columns to read. With none there is nothing to extract."""

    def column_names(self) -> list[str]:
        return [column.name for column in self.columns()]

    def check_columns(self, present: Collection[str]) -> None:
        """Raise `InputError` where a table needs one of several optional columns and has none."""

    def settled(self, filled: Mapping[str, int]) -> Self:
        """With the options resolved that depend on how many cases fill each file column."""
        return self

    def companions(self, path: Path) -> Sequence[Path]:
        """Other files or folders that are read with `path`, such as a `.mhd` file's `.raw`."""
        return ()

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        return [()]

    @abstractmethod
    def measure(self, inputs: Inputs, part: Part) -> Features: ...

    def combine(self, parts: Sequence[Features]) -> Features:
        """Join the measured parts, which come in the order of the plan."""
        (whole,) = parts
        return whole

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        """Pictures of a case whose combined features are `features`."""
        return ()

    def is_outlined(self, filled: Collection[str]) -> bool:
        """Whether a case with cells in these columns has an outline to learn from."""
        return False

    def outline_example(self, inputs: Inputs, options: Any) -> Arrays:
        """What `learn_outliner` needs of such a case. It runs on a worker, and is cached."""
        raise NotImplementedError

    def learn_outliner(
        self, examples: Sequence[Arrays], patients: Sequence[int], options: Any, executor: Executor
    ) -> StoredNetwork:
        """From the training patients' examples, if any. `options` is an `outline_options`."""
        raise NotImplementedError

    def extract(self, inputs: Inputs) -> Features:
        """All three steps in this process, with no cache."""
        return self.combine([self.measure(inputs, part) for part in self.plan(inputs)])
