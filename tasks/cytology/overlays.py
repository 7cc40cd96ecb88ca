"""Overlays of what was measured, drawn from the nucleus table."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from skimage.segmentation import find_boundaries

from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.cytology.corrections import covered
from thyroflow.tasks.cytology.cytoplasm import measure_colours
from thyroflow.tasks.cytology.geojson import CLUMP, COLOUR_OF, MAX_NUCLEI, MEASURED, STRAY, geojson
from thyroflow.tasks.cytology.inclusions import find_inclusions
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.outlines import Outlines, window_holds, xy
from thyroflow.tasks.cytology.smear_image import SmearImage
from thyroflow.tasks.cytology.working_scale import ALIGN_PX, MARGIN_PX, UM_PER_PX
from thyroflow.tasks.images.overlay import COLOURS
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.slide import Slide
from thyroflow.tasks.slides.thumbnail import Thumbnail, close_up, whole

CYTOPLASM, INCLUSION = COLOURS[3], (255, 40, 40)
_CLOSE_UPS = 3
_CLOSE_UP_UM = 200.0
_LEGIBLE_UM_PER_PX = 0.6
_KEY = "Measured nuclei are yellow, stray ones cyan and what is unresolved magenta."
_FINE_KEY = f"{_KEY} Cytoplasm is green and inclusions are red."


def draw_picture(
    slide: Slide, table: NucleusTable, picture: int, title: str, only: Sequence[Box] = ()
) -> Iterator[Overlay]:
    """The whole picture and, where nuclei are too small to see in it, its largest clusters.

    `only` has the parts that were looked at, unless the whole picture was.
    """
    here = table.nuclei["picture"] == picture
    view = whole(slide)
    legible = view.um_per_px <= _LEGIBLE_UM_PER_PX
    caption = f"{title}: {(here & table.measured).sum():,} nuclei measured"
    caption += f"{' in a sample of it' if only else ''}. {_FINE_KEY if legible else _KEY}"
    if here.sum() > MAX_NUCLEI:
        caption += f" The GeoJSON holds the topmost {MAX_NUCLEI:,}."
    attachments = {".geojson": geojson(table, picture, slide.level0_um_per_px, only)}
    yield Overlay(caption, _marked(slide, view, table, picture), attachments)
    if legible:
        return
    blocks = table.blocks["picture"] == picture
    cluster = np.append(table.cluster[here], table.block_cluster[blocks])
    centres = np.append(table.nuclei["centre_um"][here], table.blocks["centre_um"][blocks])
    clusters, sizes = np.unique(cluster, return_counts=True)
    for largest in clusters[np.argsort(-sizes, kind="stable")[:_CLOSE_UPS]]:
        own = centres[cluster == largest]
        view = close_up(slide, own[abs(own - own.mean()).argmin()], _CLOSE_UP_UM)
        count = (table.cluster == largest).sum()
        yield Overlay(
            f"{title}: {_CLOSE_UP_UM:g} µm around a cluster of {count:,} nuclei. {_FINE_KEY}",
            _marked(slide, view, table, picture),
        )


def _marked(slide: Slide, view: Thumbnail, table: NucleusTable, picture: int) -> NDArray[np.uint8]:
    if view.um_per_px <= _LEGIBLE_UM_PER_PX:
        _mark_cytoplasm_and_inclusions(slide, view, table, picture)
    pen = ImageDraw.Draw(view.image)
    centres = view.place(table.nuclei["centre_um"])
    shown = (table.nuclei["picture"] == picture) & window_holds(
        Box(0, 0, *view.image.size), centres
    )
    for kind, chosen in ((STRAY, shown & ~table.measured), (MEASURED, shown & table.measured)):
        if view.um_per_px > 3 * _LEGIBLE_UM_PER_PX:
            pen.point(xy(centres[chosen]).ravel().tolist(), COLOUR_OF[kind])
            continue
        for points in table.outlines_um(np.flatnonzero(chosen)).points:
            pen.polygon(xy(view.place(points)).ravel().tolist(), outline=COLOUR_OF[kind])
    for ring in (ring for rings in table.unresolved_um(picture) for ring in rings):
        pen.line(xy(view.place(ring)).ravel().tolist(), COLOUR_OF[CLUMP], 2)
    _mark_scale(view)
    return np.array(view.image)


def _mark_cytoplasm_and_inclusions(
    slide: Slide, view: Thumbnail, table: NucleusTable, picture: int
) -> None:
    """Found again from the outlines, since the table keeps only their sums."""
    shown = np.multiply(view.box, view.um_per_px / UM_PER_PX)
    around = Box(*map(int, shown)).grown(MARGIN_PX)
    window = Box(*(edge // ALIGN_PX * ALIGN_PX for edge in around)).clipped(slide.bounds)
    near = window_holds(window, table.nuclei["centre_um"] / UM_PER_PX)
    rows = np.flatnonzero(near & (table.nuclei["picture"] == picture))
    if not len(rows):
        return
    smear = SmearImage(slide.read(window), slide.glass)
    corner = complex(window.left + 0.5, window.top + 0.5)
    nuclei = Outlines(table.outlines_um(rows).points / UM_PER_PX - corner)
    labels = smear.paint(nuclei)
    areas = [[ring / UM_PER_PX for ring in rings] for rings in table.unresolved_um(picture)]
    _, cytoplasm = measure_colours(smear, nuclei, labels, covered(areas, window))
    inclusions = find_inclusions(smear, nuclei, labels)
    extent = tuple(shown - window[:2] * 2)
    for mask, colour, opacity in ((cytoplasm, CYTOPLASM, 60), (inclusions, INCLUSION, 0)):
        image = Image.fromarray(mask).transform(view.image.size, Image.Transform.EXTENT, extent)
        fitted = np.asarray(image)
        alpha = np.where(find_boundaries(fitted, mode="inner"), 255, opacity * fitted)
        view.image.paste(colour, mask=Image.fromarray(alpha.astype(np.uint8)))


def _mark_scale(view: Thumbnail) -> None:
    """A bar of a round length, up to a quarter of the width, in the lower left corner."""
    most_um = view.image.width * view.um_per_px / 4
    power = 10 ** np.floor(np.log10(most_um))
    length_um = max(step * power for step in (1, 2, 5) if step * power <= most_um * 1.001)
    pen, bottom = ImageDraw.Draw(view.image), view.image.height - 6
    pen.rectangle((5, bottom - 5, 6 + length_um / view.um_per_px, bottom), "black", "white")
    # Pillow's own font has no µ.
    label, font = f"{length_um:g} um", ImageFont.load_default(13)
    pen.text((6, bottom - 7), label, "black", font, "lb", stroke_width=2, stroke_fill="white")
