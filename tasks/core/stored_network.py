"""A network that an extractor carries: to the workers, into its cache keys and into a version."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

_SETTINGS = "settings.json"
"""An array of bytes, since safetensors writes its own metadata in no fixed order."""


@dataclass(frozen=True)
class StoredNetwork:
    """Equal and hashed by its digest, so that `functools.cache` builds it once in a process."""

    content: bytes = field(compare=False, repr=False)
    """A safetensors file."""
    digest: str

    @classmethod
    def of(cls, weights: Mapping[str, NDArray[Any]], **settings: Any) -> Self:
        text = json.dumps(settings, sort_keys=True).encode()
        return cls.from_bytes(save({**weights, _SETTINGS: np.frombuffer(text, np.uint8)}))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(content, hashlib.sha256(content).hexdigest())

    def unpack(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """The weights and the settings."""
        weights = load(self.content)
        settings = json.loads(weights.pop(_SETTINGS).tobytes())
        return weights, settings
