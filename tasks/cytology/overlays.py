"""Overlays of the nuclei that were measured, drawn from the nucleus table."""

from collections.abc import Iterator

import numpy as np
from PIL import ImageDraw

from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.cytology.geojson import CLUMP, COLOUR_OF, MAX_NUCLEI, MEASURED, STRAY, geojson
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.outlines import xy
from thyroflow.tasks.slides.slide import Slide
from thyroflow.tasks.slides.thumbnail import Thumbnail, close_up, whole

_CLOSE_UPS = 3
_CLOSE_UP_UM = 200.0
_LEGIBLE_UM_PER_PX = 0.6
_KEY = "Measured nuclei are yellow, stray ones cyan and thick clumps magenta."


def draw_picture(slide: Slide, table: NucleusTable, picture: int, title: str) -> Iterator[Overlay]:
    """The whole picture and, where nuclei are too small to see in it, its largest clusters."""
    here = table.nuclei["picture"] == picture
    measured = here & table.measured
    caption = f"{title}: {measured.sum():,} nuclei measured. {_KEY}"
    if here.sum() > MAX_NUCLEI:
        caption += f" The GeoJSON holds the first {MAX_NUCLEI:,}."
    view = whole(slide)
    attachments = {".geojson": geojson(table, picture, slide.level0_um_per_px)}
    yield Overlay(caption, _marked(view, table, picture), attachments)
    if view.um_per_px <= _LEGIBLE_UM_PER_PX:
        return
    clusters, sizes = np.unique(table.cluster[measured], return_counts=True)
    for index in np.argsort(-sizes, kind="stable")[:_CLOSE_UPS]:
        centres = table.nuclei["centre_um"][table.cluster == clusters[index]]
        view = close_up(slide, centres[abs(centres - centres.mean()).argmin()], _CLOSE_UP_UM)
        yield Overlay(
            f"{title}: {_CLOSE_UP_UM:g} µm around a cluster of {sizes[index]:,} nuclei. {_KEY}",
            _marked(view, table, picture),
        )


def _marked(view: Thumbnail, table: NucleusTable, picture: int) -> np.typing.NDArray[np.uint8]:
    pen = ImageDraw.Draw(view.image)
    centres = xy(view.place(table.nuclei["centre_um"]))
    shown = (table.nuclei["picture"] == picture) & (
        (centres >= 0) & (centres <= view.image.size)
    ).all(axis=1)
    for kind, chosen in ((STRAY, shown & ~table.measured), (MEASURED, shown & table.measured)):
        if view.um_per_px > 3 * _LEGIBLE_UM_PER_PX:
            pen.point(centres[chosen].ravel().tolist(), COLOUR_OF[kind])
            continue
        for points in table.outlines_um(np.flatnonzero(chosen)).points:
            pen.polygon(xy(view.place(points)).ravel().tolist(), outline=COLOUR_OF[kind])
    for points in table.clumps_um(picture):
        pen.line(xy(view.place(points)).ravel().tolist(), COLOUR_OF[CLUMP], 2)
    return np.array(view.image)
