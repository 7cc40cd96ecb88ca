"""Features in the cache, under the digest of all that they depend on."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from thyroflow.infra.storage import Store
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.extractor import Arrays, Extractor, Features, Part
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.outline import Outline

PREFIX = "features/"
_OUTLINE = TypeAdapter[Outline | None](Outline | None)


def cache_key(extractor: Extractor, case: Case, revision: int | None = None) -> str:
    """By default under the extractor's present revision."""
    return signed_key(extractor.signature(revision or extractor.revision), case, case.digests)


def signed_key(signature: object, case: Case, digests: Mapping[str, str]) -> str:
    """For many cases, which share their extractor's signature."""
    return fingerprint(signature, dict(digests), dict(case.numbers), dict(case.texts))


def case_key_of(entry: str) -> str:
    """The case that an entry of the store belongs to."""
    return entry.rpartition("/")[2].partition(".")[0]


@dataclass(frozen=True)
class StoredArrays(Mapping[str, NDArray[Any]]):
    store: Store
    stem: str
    names: tuple[str, ...]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.names:
            raise KeyError(name)
        array: NDArray[Any] = np.load(self.store.local(f"{self.stem}.{name}.npy"), mmap_mode="r")
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class FeatureCache:
    store: Store

    def get(self, key: str, part: Part | None = None) -> Features | None:
        content = self.store.read(f"{_stem(key, part)}.json")
        if content is None:
            return None
        stored = json.loads(content)
        arrays = (StoredArrays(self.store, stem, tuple(names)) for stem, names in stored["arrays"])
        outline = _OUTLINE.validate_python(stored.get("outline"))
        return Features(
            stored["values"], stored["replicates"], tuple(arrays), tuple(stored["notes"]), outline
        )

    def put(self, key: str, features: Features, part: Part | None = None) -> Features:
        """Returns the same features, with their arrays left on disk."""
        stem = _stem(key, part)
        arrays = tuple(self._stored(a, f"{stem}.{n}") for n, a in enumerate(features.arrays))
        stored = {
            "values": dict(features.values),
            "replicates": features.replicates,
            "arrays": [(each.stem, each.names) for each in arrays],
            "notes": features.notes,
            "outline": _OUTLINE.dump_python(features.outline),
        }
        # Written last, so that whoever finds it finds its arrays.
        self.store.write(f"{stem}.json", json.dumps(stored, default=float).encode())
        return replace(features, arrays=arrays)

    def _stored(self, arrays: Arrays, stem: str) -> StoredArrays:
        if isinstance(arrays, StoredArrays):
            return arrays
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            self.store.write(f"{stem}.{name}.npy", content.getvalue())
        return StoredArrays(self.store, stem, tuple(arrays))


def _stem(key: str, part: Part | None) -> str:
    return f"{PREFIX}{key[:2]}/{key}.{'whole' if part is None else fingerprint(part)[:16]}"
