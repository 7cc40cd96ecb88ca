"""Cytomorphometry's measurements of a case's colour picture, for the head to read too."""

from collections.abc import Sequence
from dataclasses import replace

from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.cytology.features import smear_features
from thyroflow.tasks.cytology.measure_region import measure_region
from thyroflow.tasks.cytology.network import ready_network
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.working_scale import COARSEST_UM_PER_PX, REGION_PX, UM_PER_PX
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.regions import Region
from thyroflow.tasks.slides.slide import Slide


def find_nuclei(slide: Slide, region: Region) -> tuple[Arrays, ...]:
    """`slide` and `region` are on the patches' grid."""
    if slide.level0_um_per_px > COARSEST_UM_PER_PX:
        return ()
    working, ratio = replace(slide, um_per_px=UM_PER_PX), slide.um_per_px / UM_PER_PX
    scaled = (Box(*(round(edge * ratio) for edge in box)) for box in region.boxes)
    boxes = tuple(
        piece
        for box in scaled
        for square in box.cells(REGION_PX, REGION_PX)
        if not (piece := square.clipped(box).clipped(working.bounds)).is_empty
    )
    if not boxes:
        return ()
    return measure_region(working, replace(region, boxes=boxes), ready_network()).arrays


def nuclear_features(pieces: Sequence[Arrays]) -> dict[str, float]:
    """Of all nuclei, since a case may be one small cluster. Blank where there are none."""
    return smear_features(NucleusTable.of(pieces, min_nuclei=1))
