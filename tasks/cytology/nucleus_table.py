"""What is kept of a smear once its pixels are gone: one row per nucleus, and the thick clumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.cytology.outlines import Outlines, xy
from thyroflow.tasks.cytology.working_scale import RAYS

NUCLEUS = np.dtype(
    [
        ("picture", "i4"),
        ("centre_um", "c16"),
        ("area_um2", "f4"),
        ("circularity", "f4"),
        ("elongation", "f4"),
        ("ellipticity", "f4"),
        ("angle", "f4"),
        ("inclusion_um2", "f4"),
        ("touches", "?"),
        ("colours", "f4", (2, 8)),
    ]
)
"""`centre_um` is x + iy from the picture's corner; `colours` is as in `perinuclear.colour_sums`."""

CLUMP_POINT = np.dtype([("picture", "i4"), ("point_um", "c8"), ("starts", "?")])
"""A vertex of a thick clump's outline; `starts` marks the first of each."""

MIN_CLUSTER = 5
_MAX_GAP_UM = 8.0
"""Between nuclei whose cells still touch."""


@dataclass(frozen=True)
class NucleusTable:
    nuclei: NDArray[Any]
    """Rows of `NUCLEUS`."""
    cluster: NDArray[np.int64]
    measured: NDArray[np.bool_]
    """Whether its cluster is large enough."""
    pieces: Sequence[Arrays]

    @classmethod
    def of(cls, pieces: Sequence[Arrays], min_nuclei: int) -> Self:
        """Clusters are formed over all pieces, so that one on a region's edge stays whole."""
        nuclei = np.concatenate([np.empty(0, NUCLEUS), *(piece["nuclei"] for piece in pieces)])
        cluster = _clusters(nuclei)
        measured = np.bincount(cluster)[cluster] >= min(MIN_CLUSTER, min_nuclei)
        return cls(nuclei, cluster, measured, pieces)

    def outlines_um(self, rows: NDArray[np.int64]) -> Outlines:
        """`rows` ascend. Only their radii are read from disk."""
        radii, start = [np.empty((0, RAYS))], 0
        for stored in (piece["radii_um"] for piece in self.pieces):
            first, last = np.searchsorted(rows, [start, start + len(stored)])
            radii.append(stored[rows[first:last] - start])
            start += len(stored)
        return Outlines(self.nuclei["centre_um"][rows], np.concatenate(radii))

    def clumps_um(self, picture: int) -> list[NDArray[np.complex64]]:
        points = np.concatenate([np.empty(0, CLUMP_POINT), *(p["clumps"] for p in self.pieces)])
        points = points[points["picture"] == picture]
        return np.split(points["point_um"], np.flatnonzero(points["starts"]))[1:]


def _clusters(nuclei: NDArray[Any]) -> NDArray[np.int64]:
    centres, radii = nuclei["centre_um"], np.sqrt(nuclei["area_um2"] / np.pi)
    places = np.column_stack([xy(centres), nuclei["picture"] * 1e3])
    pairs = KDTree(places).query_pairs(
        2 * radii.max(initial=0) + _MAX_GAP_UM, output_type="ndarray"
    )
    one, other = pairs.T
    linked = abs(centres[one] - centres[other]) - radii[one] - radii[other] <= _MAX_GAP_UM
    links = coo_array((linked[linked], (one[linked], other[linked])), shape=(len(nuclei),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)
