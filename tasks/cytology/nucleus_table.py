"""What is kept of a smear once its pixels are gone: its nuclei, and what was unresolved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.cytology.outlines import Outlines, Points, xy
from thyroflow.tasks.cytology.working_scale import VERTICES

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
"""`centre_um` is x + iy from the picture's corner; `colours` is as in `pixel_loops.colour_sums`."""

BLOCK_UM = 9.6
BLOCK = np.dtype([("picture", "i4"), ("centre_um", "c16"), ("area_um2", "f4"), ("density", "f4")])
"""What is unresolved in one square of a grid of `BLOCK_UM`, with its mean optical density."""

EDGE_POINT = np.dtype([("picture", "i4"), ("point_um", "c8"), ("starts", "i1")])
"""A vertex around an unresolved area. `starts` is `OUTER` or `HOLE` at a ring's first, else 0."""
OUTER, HOLE = 1, 2

MIN_CLUSTER = 5
_TYPICAL_NUCLEUS_UM2 = 50
_MAX_GAP_UM = 8.0
"""Between nuclei whose cells still touch."""


@dataclass(frozen=True)
class NucleusTable:
    nuclei: NDArray[Any]
    """Rows of `NUCLEUS`."""
    cluster: NDArray[np.int64]
    measured: NDArray[np.bool_]
    """Whether its cluster is large enough."""
    blocks: NDArray[Any]
    """Rows of `BLOCK`, of the clusters that are large enough."""
    block_cluster: NDArray[np.int64]
    pieces: Sequence[Arrays]

    @classmethod
    def of(cls, pieces: Sequence[Arrays], min_nuclei: int) -> Self:
        """Clusters are formed over all pieces, so that one on a region's edge stays whole.

        What is unresolved joins them and counts towards their size, so that the few nuclei that
        show at the edge of a thick group are not taken for strays.
        """
        nuclei, blocks = _joined(pieces, "nuclei", NUCLEUS), _joined(pieces, "blocks", BLOCK)
        clusters = _clusters(
            np.append(nuclei["picture"], blocks["picture"]),
            np.append(nuclei["centre_um"], blocks["centre_um"]),
            np.append(np.sqrt(nuclei["area_um2"] / np.pi), np.full(len(blocks), BLOCK_UM / 2)),
        )
        counts = np.append(np.ones(len(nuclei)), blocks["area_um2"] / _TYPICAL_NUCLEUS_UM2)
        large = np.bincount(clusters, counts)[clusters] >= min(MIN_CLUSTER, min_nuclei)
        first = len(nuclei)
        kept = large[first:]
        return cls(
            nuclei, clusters[:first], large[:first], blocks[kept], clusters[first:][kept], pieces
        )

    def outlines_um(self, rows: NDArray[np.int64]) -> Outlines:
        """`rows` ascend. Only their outlines are read from disk."""
        spokes, start = [np.empty((0, VERTICES, 2))], 0
        for stored in (piece["spokes_um"] for piece in self.pieces):
            first, last = np.searchsorted(rows, [start, start + len(stored)])
            spokes.append(stored[rows[first:last] - start])
            start += len(stored)
        return Outlines(self.nuclei["centre_um"][rows, None] + np.concatenate(spokes) @ [1, 1j])

    def unresolved_um(self, picture: int) -> list[list[Points]]:
        """Each area's outer ring, then its holes."""
        points = _joined(self.pieces, "edges", EDGE_POINT)
        points = points[points["picture"] == picture]
        return [
            np.split(area["point_um"], np.flatnonzero(area["starts"]))[1:]
            for area in np.split(points, np.flatnonzero(points["starts"] == OUTER))[1:]
        ]


def _joined(pieces: Sequence[Arrays], name: str, row: np.dtype[Any]) -> NDArray[Any]:
    return np.concatenate([np.empty(0, row), *(piece[name] for piece in pieces)])


def _clusters(pictures: NDArray[Any], centres: Points, radii: NDArray[Any]) -> NDArray[np.int64]:
    places = np.column_stack([xy(centres), pictures * 1e3])
    pairs = KDTree(places).query_pairs(
        2 * radii.max(initial=0) + _MAX_GAP_UM, output_type="ndarray"
    )
    one, other = pairs.T
    linked = abs(centres[one] - centres[other]) - radii[one] - radii[other] <= _MAX_GAP_UM
    links = coo_array((linked[linked], (one[linked], other[linked])), shape=(len(radii),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)
