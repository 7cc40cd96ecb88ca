"""The one form in which every scan is held: voxels on a grid in patient space, turned to LPS.

Arrays and everything beside them are in the order (z, y, x). Points in patient space are
(left, posterior, superior) in mm, as in DICOM.
"""

import math
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError

Floats = NDArray[np.float64]
Box = tuple[slice, ...]

MAX_VOXELS = 512 * 512 * 2048
_MAX_SKEW_DEGREES = 0.5


class Stored(Protocol):
    """Voxels in a file's own order, which may be decoded only when asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: Box, /) -> NDArray[Any]: ...


def check_voxels(shape: tuple[int, ...]) -> None:
    """For a file's header, before anything is allocated."""
    if min(shape) < 1:
        raise CaseError("holds no voxels. Export it again.")
    if math.prod(shape) > MAX_VOXELS:
        raise CaseError(
            f"has {math.prod(shape):,} voxels and the limit is {MAX_VOXELS:,}. Crop it to the neck."
        )


def rescale(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    """Stored numbers as the values that they stand for."""
    if slope == 1 and intercept == 0:
        return stored
    whole = slope.is_integer() and intercept.is_integer() and stored.dtype.kind in "iu"
    if whole and stored.itemsize <= 2 and abs(slope) * 2**16 + abs(intercept) < 2**31:
        return stored.astype(np.int32) * int(slope) + int(intercept)
    # 400 × 0.1 has to be 40, or it would fall on the other side of a bin's edge.
    return (stored.astype(np.float64) * slope + intercept).round(9)


def bounding_box(mask: NDArray[Any]) -> Box | None:
    """The smallest box around the non-zero voxels, if there are any."""
    box = []
    for _ in range(mask.ndim):
        occupied = np.asarray(mask.any(axis=tuple(range(1, mask.ndim)))).nonzero()[0]
        if not len(occupied):
            return None
        box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
        mask = np.asarray(mask[box[-1]].any(axis=0))
    return tuple(box)


@dataclass(frozen=True)
class Identity:
    """What DICOM calls a scan's patient, series and patient space. Empty where it is not known."""

    patient: str = ""
    series: str = ""
    frame_of_reference: str = ""

    def is_other_patient(self, other: Self) -> bool:
        return len({self.patient.casefold(), other.patient.casefold()} - {""}) > 1


@dataclass(frozen=True)
class Volume:
    shape: tuple[int, ...]
    origin: Floats
    """The centre of voxel (0, 0, 0)."""
    axes: Floats
    """Row i leads from a voxel to the next one along axis i."""
    spacing_mm: tuple[float, ...]
    identity: Identity
    _stored: Stored
    _order: tuple[int, ...]
    _flipped: tuple[bool, ...]

    @classmethod
    def of(
        cls, stored: Stored, origin: Floats, axes: Floats, identity: Identity | None = None
    ) -> Self:
        """From voxels in any order, with `origin` and `axes` for that order."""
        lengths = np.sqrt((axes * axes).sum(axis=1))
        if not (1e-6 < lengths.min() <= lengths.max() < 1e6 and np.abs(origin).max() < 1e9):
            raise CaseError("has no usable voxel spacing or position. Export it again.")
        unit = axes / lengths[:, None]
        skew = math.degrees(math.asin(min(1, np.abs(unit @ unit.T - np.eye(3)).max())))
        if skew > _MAX_SKEW_DEGREES:
            raise CaseError(
                f"has a grid that is skewed by {skew:.1f}°, as from a tilted gantry. "
                "Resample it to a grid with right angles."
            )
        along = unit[:, ::-1].tolist()
        order = max(
            permutations(range(3)),
            key=lambda order: sum(abs(along[old][new]) for new, old in enumerate(order)),
        )
        flipped = tuple(along[old][new] < 0 for new, old in enumerate(order))
        shape = tuple(stored.shape[old] for old in order)
        axes = axes.take(order, axis=0)
        for axis in range(3):
            if flipped[axis]:
                origin = origin + (shape[axis] - 1) * axes[axis]
                axes[axis] *= -1
        # NIfTI holds no more than float32, and every format has to give the same features.
        spacing = tuple(lengths.take(order).astype(np.float32).tolist())
        return cls(shape, origin, axes, spacing, identity or Identity(), stored, order, flipped)

    def voxels(self, box: Box = (slice(None),) * 3) -> NDArray[Any]:
        """The values within a box, by default all. The array may be a view, so do not change it."""
        asked = [slice(None)] * 3
        for part, size, old, flip in zip(box, self.shape, self._order, self._flipped, strict=True):
            start, stop, _ = part.indices(size)
            asked[old] = slice(size - stop, size - start) if flip else slice(start, stop)
        turned = self._stored[tuple(asked)].transpose(self._order)
        return turned[tuple(slice(None, None, -1 if flip else 1) for flip in self._flipped)]

    def corners(self) -> Floats:
        """The centres of its eight outermost voxels."""
        indices: Floats = np.array(list(product(*((0, n - 1) for n in self.shape))), float)
        return self.origin + indices @ self.axes

    def index_of(self, points: Floats) -> Floats:
        """The fractional (z, y, x) index of each point in patient space."""
        return (points - self.origin) @ np.linalg.inv(self.axes)
