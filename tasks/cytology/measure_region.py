"""Finding and measuring the nuclei of one region."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Arrays, Features
from thyroflow.tasks.cytology.corrections import Corrections
from thyroflow.tasks.cytology.cytoplasm import measure_colours
from thyroflow.tasks.cytology.geojson import REGION
from thyroflow.tasks.cytology.inclusions import find_inclusions
from thyroflow.tasks.cytology.network import NucleusNetwork
from thyroflow.tasks.cytology.nucleus_table import BLOCK, BLOCK_UM, EDGE_POINT, HOLE, NUCLEUS, OUTER
from thyroflow.tasks.cytology.outlines import Outlines, enclosed, window_holds, xy
from thyroflow.tasks.cytology.segmentation import Mask, Segmentation, segment
from thyroflow.tasks.cytology.smear_image import SmearImage, from_coarse, nearest
from thyroflow.tasks.cytology.working_scale import (
    ALIGN_PX,
    GLASS_MARGIN_PX,
    MARGIN_PX,
    NETWORK_STEP_PX,
    NETWORK_UM_PER_PX,
    UM_PER_PX,
)
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.damage import count_tiles
from thyroflow.tasks.slides.regions import Region
from thyroflow.tasks.slides.slide import Slide

_TOUCH_PX = 1.5
_GLASS_LIGHT = 0.92
_MIN_EDGE = 0.005
"""In light, from just inside a drawn outline to just outside."""


def measure_region(
    slide: Slide,
    region: Region,
    network: NucleusNetwork,
    corrections: Corrections | None = None,
    side_px: int = 1,
) -> Features:
    """`side_px` is that of the plan's squares. Without it, any edge may be a cut."""
    counts: Counter[str] = Counter()
    found = []
    for box in region.boxes:
        window = _window(box, side_px).clipped(slide.bounds)
        smear = SmearImage(slide.read(window), slide.glass)
        if not corrections:
            smear, window = _without_empty_glass(smear, window)
        segmented = segment(smear, network)
        if corrections:
            segmented, checks = _corrected(smear, segmented, corrections, window, box)
            counts.update(checks)
        found.append(_measured(smear, segmented, window, box))
    arrays = {name: np.concatenate([one[name] for one in found]) for name in found[0]}
    for name in ("nuclei", "blocks", "edges"):
        arrays[name]["picture"] = region.picture
    return Features(
        {**count_tiles(slide, region.boxes), **counts},
        arrays=(arrays,) if any(map(len, arrays.values())) else (),
        notes=tuple(slide.pyramid.notes),
    )


def correction_notes(parts: Sequence[Features]) -> tuple[str, ...]:
    """Or a rejection, where the outlines are another picture's or only part of an export."""
    drawn, edged, whole_drawn, whole_found = (
        int(sum(part.values.get(name, 0) for part in parts))
        for name in ("drawn", "edged", "whole_drawn", "whole_found")
    )
    if edged < 0.7 * drawn:
        raise CaseError(
            f"Only {edged:,} of the {drawn:,} corrected outlines follow an edge in the image. "
            "Give the file that was drawn on this picture, at its full resolution."
        )
    if whole_drawn < whole_found / 2:
        raise CaseError(
            f"The corrected outlines hold {whole_drawn:,} nuclei, and the image shows about "
            f"{whole_found:,}. In QuPath, export all objects, or draw a {REGION} around the part "
            "that the file covers."
        )
    corrected = any("drawn" in part.values for part in parts)
    return (f"{drawn:,} nuclei were taken from corrected outlines",) if corrected else ()


def _window(box: Box, side_px: int) -> Box:
    """A box ends in glass, but for where the plan's grid has cut it."""
    left, top, right, bottom = (GLASS_MARGIN_PX if edge % side_px else MARGIN_PX for edge in box)
    starts = (edge // ALIGN_PX * ALIGN_PX for edge in (box.left - left, box.top - top))
    ends = (-(-edge // ALIGN_PX) * ALIGN_PX for edge in (box.right + right, box.bottom + bottom))
    return Box(*starts, *ends)


def _without_empty_glass(smear: SmearImage, window: Box) -> tuple[SmearImage, Box]:
    """The plan judged on an overview, and left a wide border."""
    rows, columns = np.nonzero(smear.light(smear.coarse[::2, ::2]) < _GLASS_LIGHT)
    if not len(rows):
        rows = columns = np.zeros(1, int)
    edges = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) * 2 * NETWORK_STEP_PX
    stained = Box(*((edges + window[:2] * 2) // ALIGN_PX * ALIGN_PX).tolist())
    kept = stained.grown(GLASS_MARGIN_PX).clipped(window)
    if kept == window:
        return smear, window
    return SmearImage(smear.pixels[kept.inside(window)].copy(), smear.glass), kept


def _corner(window: Box) -> complex:
    """Outlines count from the first pixel's centre, and tables from the picture's corner."""
    return complex(window.left + 0.5, window.top + 0.5)


def _corrected(
    smear: SmearImage, found: Segmentation, corrections: Corrections, window: Box, box: Box
) -> tuple[Segmentation, dict[str, int]]:
    """With the counts that `correction_notes` judges."""
    centres, drawn = found.nuclei.centroids + _corner(window), corrections.near(window)
    held, unresolved = corrections.masks(window)
    nuclei = Outlines(np.vstack([drawn.points, found.nuclei.points[~corrections.hold_at(centres)]]))
    painted = smear.paint(drawn)[::NETWORK_STEP_PX, ::NETWORK_STEP_PX] > 0
    own = drawn[window_holds(box, drawn.centroids + _corner(window))]
    inner, outer = (
        smear.light(nearest(smear.pixels, own.points + step * own.normals)).mean(axis=1)
        for step in (-1.5, 3)
    )
    counts = {"drawn": len(own), "edged": int((outer > inner + _MIN_EDGE).sum())}
    if not corrections.regions:
        counts |= {"whole_drawn": len(own), "whole_found": int(window_holds(box, centres).sum())}
    return Segmentation(nuclei, np.where(held, unresolved, found.unresolved) & ~painted), counts


def _measured(smear: SmearImage, found: Segmentation, window: Box, box: Box) -> Arrays:
    """A nucleus belongs to the box that holds its centre, so it is counted once."""
    corner = _corner(window)
    rows = _describe(smear, found)
    centres = found.nuclei.centroids + corner
    rows["centre_um"] = centres * UM_PER_PX
    own = window_holds(box, centres)
    unresolved = found.unresolved.copy()
    y, x = np.nonzero(unresolved)
    unresolved[y, x] = window_holds(box, NETWORK_STEP_PX * (x + 1j * y) + corner)
    return {
        "nuclei": rows[own],
        "spokes_um": (xy(found.nuclei.spokes[own]) * UM_PER_PX).astype(np.float16),
        "blocks": _blocks(smear, unresolved, corner),
        "edges": _edges(unresolved, corner),
    }


def _describe(smear: SmearImage, found: Segmentation) -> NDArray[Any]:
    nuclei = found.nuclei
    rows = np.zeros(len(nuclei), NUCLEUS)
    if not len(nuclei):
        return rows
    labels = smear.paint(nuclei)
    major, minor, rows["angle"] = nuclei.ellipse
    # Ramanujan's perimeter of an ellipse.
    around = np.pi * (3 * (major + minor) - np.sqrt((3 * major + minor) * (major + 3 * minor)))
    rows["area_um2"] = nuclei.area * UM_PER_PX**2
    rows["circularity"] = nuclei.circularity
    rows["elongation"] = np.sqrt(1 - (minor / major) ** 2)
    rows["ellipticity"] = nuclei.circularity / (4 * np.pi**2 * major * minor / around**2)
    included = labels[find_inclusions(smear, nuclei, labels)]
    rows["inclusion_um2"] = np.bincount(included - 1, minlength=len(nuclei)) * UM_PER_PX**2
    beside = nearest(labels, nuclei.points + _TOUCH_PX * nuclei.normals)
    foreign = (beside != 0) & (beside != np.arange(1, len(nuclei) + 1)[:, None])
    rows["touches"] = foreign.any(axis=1)
    rows["touches"][beside[foreign] - 1] = True
    rows["colours"], _ = measure_colours(smear, nuclei, labels, found.unresolved)
    return rows


def _blocks(smear: SmearImage, unresolved: Mask, corner: complex) -> NDArray[Any]:
    rows, columns = np.nonzero(unresolved)
    places = xy((from_coarse(columns + 1j * rows) + corner) * UM_PER_PX) // BLOCK_UM @ [1, 1j]
    squares, square, counts = np.unique(places, return_inverse=True, return_counts=True)
    blocks = np.zeros(len(squares), BLOCK)
    blocks["centre_um"] = (squares + 0.5 + 0.5j) * BLOCK_UM
    blocks["area_um2"] = counts * NETWORK_UM_PER_PX**2
    darkness = -np.log10(smear.light(smear.coarse[rows, columns]))
    blocks["density"] = np.bincount(square, darkness) / counts
    return blocks


def _edges(unresolved: Mask, corner: complex) -> NDArray[Any]:
    edges = [np.empty(0, EDGE_POINT)]
    if not unresolved.any():
        return edges[0]
    labels, _ = ndimage.label(unresolved)
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        contours = find_contours(np.pad(labels[rows, columns] == label, 1), 0.5)
        rings = [c @ [1j, 1] + complex(columns.start - 1, rows.start - 1) for c in contours]
        for number, ring in enumerate(sorted(rings, key=lambda ring: -abs(enclosed(ring)))):
            points = np.zeros(len(ring), EDGE_POINT)
            points["point_um"] = (from_coarse(ring) + corner) * UM_PER_PX
            points["starts"][0] = HOLE if number else OUTER
            edges.append(points)
    return np.concatenate(edges)
