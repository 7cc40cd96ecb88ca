"""Nuclei and unresolved areas as GeoJSON that QuPath imports, in level-0 pixels."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.outlines import Points, xy
from thyroflow.tasks.cytology.working_scale import UM_PER_PX
from thyroflow.tasks.images.overlay import COLOURS
from thyroflow.tasks.slides.box import Box

MAX_NUCLEI = 100_000
MEASURED, STRAY, CLUMP, REGION = "Nucleus", "Stray nucleus", "Thick clump", "Region*"
"""QuPath's classes. The last is one of its own."""
COLOUR_OF = {MEASURED: COLOURS[0], STRAY: COLOURS[1], CLUMP: COLOURS[2], REGION: (0, 0, 180)}
_MEASUREMENTS = ("area_um2", "circularity", "elongation", "ellipticity", "inclusion_um2")


def geojson(table: NucleusTable, picture: int, um_per_px: float, only: Sequence[Box] = ()) -> str:
    """`only` has the parts that were looked at, unless the whole picture was.

    A file that leaves anything out says where it is complete, so that it can be read back.
    """
    rows = np.flatnonzero(table.nuclei["picture"] == picture)
    if len(rows) > MAX_NUCLEI:
        centres = table.nuclei["centre_um"][rows] / UM_PER_PX
        bottom = int(np.sort(centres.imag)[MAX_NUCLEI])
        rows, only = rows[centres.imag < bottom], [Box(0, 0, int(centres.real.max()) + 1, bottom)]
    features = [
        _feature(
            [np.append(points, points[0]) / um_per_px],
            MEASURED if table.measured[row] else STRAY,
            {name: round(float(table.nuclei[name][row]), 3) for name in _MEASUREMENTS}
            | {"cluster": int(table.cluster[row])},
        )
        for row, points in zip(rows, table.outlines_um(rows).points, strict=True)
    ]
    for rings in table.unresolved_um(picture):
        features.append(_feature([ring / um_per_px for ring in rings], CLUMP, {}))
    for left, top, right, bottom in only:
        ring = np.add(
            [left, right, right, left, left], 1j * np.array([top, top, bottom, bottom, top])
        )
        features.append(_feature([ring * UM_PER_PX / um_per_px], REGION, {}))
    return f'{{"type":"FeatureCollection","features":[{",".join(features)}]}}'


def _feature(rings: Sequence[Points], kind: str, measurements: Mapping[str, float]) -> str:
    """As text at once: as objects, a slide's nuclei would fill a worker's memory."""
    coordinates = [xy(ring).astype(float).round(2).tolist() for ring in rings]
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": coordinates},
        "properties": {
            "objectType": "detection" if kind in (MEASURED, STRAY) else "annotation",
            "classification": {"name": kind, "color": COLOUR_OF[kind]},
            "measurements": measurements,
        },
    }
    return json.dumps(feature, separators=(",", ":"))
