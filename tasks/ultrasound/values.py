"""Named values, and the arithmetic that leaves one blank where it cannot be computed.

Families run with NumPy's floating-point warnings off, and what is not finite ends up blank.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.dataset import Bools, Floats

Values = dict[str, float]

MIN_PIXELS = 16
"""A region with fewer is absent."""
_BLACK_OFFSET = 10.0


def prefixed(prefix: str, values: Mapping[str, float]) -> Values:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def named(names: Iterable[str], values: NDArray[Any]) -> Values:
    return dict(zip(names, values.ravel().tolist(), strict=True))


def pixels_of(plane: NDArray[Any], region: Bools) -> Floats:
    """One NaN for an absent region, so that every statistic of it is blank."""
    found = plane[region]
    return found.astype(np.float64) if len(found) >= MIN_PIXELS else np.array([np.nan])


def known(values: Floats) -> Floats:
    """Without NaN, unless there is nothing else."""
    found: Floats = values[~np.isnan(values)]
    return found if len(found) else np.array([np.nan])


def log_brightness(grey: Any, reference: Any) -> Any:
    """The log of a ratio of grey levels, kept steady near black, where a cyst would send it off."""
    return np.log((grey + _BLACK_OFFSET) / (reference + _BLACK_OFFSET))
