"""Nuclei and clumps as GeoJSON that QuPath imports, in level-0 pixels."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.outlines import xy
from thyroflow.tasks.images.overlay import COLOURS

MAX_NUCLEI = 100_000
MEASURED, STRAY, CLUMP = "Nucleus", "Stray nucleus", "Thick clump"
COLOUR_OF = dict(zip((MEASURED, STRAY, CLUMP), COLOURS, strict=False))
_MEASUREMENTS = ("area_um2", "circularity", "elongation", "ellipticity", "inclusion_um2")


def geojson(table: NucleusTable, picture: int, um_per_px: float) -> str:
    rows = np.flatnonzero(table.nuclei["picture"] == picture)[:MAX_NUCLEI]
    features = [
        _feature(
            np.append(points, points[0]) / um_per_px,
            MEASURED if table.measured[row] else STRAY,
            {name: round(float(table.nuclei[name][row]), 3) for name in _MEASUREMENTS}
            | {"cluster": int(table.cluster[row])},
        )
        for row, points in zip(rows, table.outlines_um(rows).points, strict=True)
    ]
    features += [_feature(points / um_per_px, CLUMP, {}) for points in table.clumps_um(picture)]
    return f'{{"type":"FeatureCollection","features":[{",".join(features)}]}}'


def _feature(ring: NDArray[Any], kind: str, measurements: Mapping[str, float]) -> str:
    """As text at once: as objects, a slide's nuclei would fill a worker's memory."""
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [xy(ring).astype(float).round(2).tolist()]},
        "properties": {
            "objectType": "annotation" if kind == CLUMP else "detection",
            "classification": {"name": kind, "color": COLOUR_OF[kind]},
            "measurements": measurements,
        },
    }
    return json.dumps(feature, separators=(",", ":"))
