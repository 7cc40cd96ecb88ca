"""Finding and measuring the nuclei of one region."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from thyroflow.tasks.core.extractor import Features
from thyroflow.tasks.cytology.clumps import CLUMP_STEP_PX
from thyroflow.tasks.cytology.cytoplasm import measure_colours
from thyroflow.tasks.cytology.inclusions import inclusion_areas
from thyroflow.tasks.cytology.nucleus_table import CLUMP_POINT, NUCLEUS
from thyroflow.tasks.cytology.outlines import Outlines
from thyroflow.tasks.cytology.segmentation import segment
from thyroflow.tasks.cytology.smear_image import SmearImage, nearest
from thyroflow.tasks.cytology.working_scale import ALIGN_PX, MARGIN_PX, UM_PER_PX
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.damage import count_tiles
from thyroflow.tasks.slides.regions import Region
from thyroflow.tasks.slides.slide import Slide

_TOUCH_PX = 1.5


@dataclass(frozen=True)
class _Found:
    nuclei: NDArray[Any]
    radii_um: NDArray[np.float16]
    clumps: NDArray[Any]
    clump_um2: float


def measure_region(slide: Slide, region: Region) -> Features:
    found = [_measure_box(slide, box) for box in region.boxes]
    arrays = {
        name: np.concatenate([getattr(one, name) for one in found])
        for name in ("nuclei", "radii_um", "clumps")
    }
    arrays["nuclei"]["picture"] = arrays["clumps"]["picture"] = region.picture
    return Features(
        {**count_tiles(slide, region.boxes), "clump_um2": sum(one.clump_um2 for one in found)},
        arrays=(arrays,) if any(map(len, arrays.values())) else (),
        notes=tuple(slide.pyramid.notes),
    )


def _measure_box(slide: Slide, box: Box) -> _Found:
    """A nucleus belongs to the box that holds its centre, so it is counted once."""
    window = Box(*(edge // ALIGN_PX * ALIGN_PX for edge in box.grown(MARGIN_PX)))
    window = window.clipped(slide.bounds)
    smear = SmearImage.of(slide.read(window), slide.glass)
    found = segment(smear)
    # Outlines count from the first pixel's centre, and the nucleus table from the picture's corner.
    corner = complex(window.left + 0.5, window.top + 0.5)
    rows = _describe(smear, found.nuclei)
    centres = found.nuclei.centres + corner
    rows["centre_um"] = centres * UM_PER_PX
    own = _within(box, centres)
    grid = np.arange(found.clumps.shape[1]) + 1j * np.arange(found.clumps.shape[0])[:, None]
    clumps = found.clumps & _within(box, grid * CLUMP_STEP_PX + corner)
    return _Found(
        rows[own],
        (found.nuclei.radii[own] * UM_PER_PX).astype(np.float16),
        _clump_outlines(clumps, corner),
        float(clumps.sum() * (CLUMP_STEP_PX * UM_PER_PX) ** 2),
    )


def _within(box: Box, points: NDArray[Any]) -> NDArray[np.bool_]:
    x, y = points.real, points.imag
    return (box.left <= x) & (x < box.right) & (box.top <= y) & (y < box.bottom)


def _describe(smear: SmearImage, nuclei: Outlines) -> NDArray[Any]:
    rows = np.zeros(len(nuclei), NUCLEUS)
    if not len(nuclei):
        return rows
    labels = smear.paint(nuclei)
    major, minor, rows["angle"] = nuclei.ellipse
    # Ramanujan's perimeter of an ellipse.
    around = np.pi * (3 * (major + minor) - np.sqrt((3 * major + minor) * (major + 3 * minor)))
    rows["area_um2"] = nuclei.area * UM_PER_PX**2
    rows["circularity"] = 4 * np.pi * nuclei.area / nuclei.perimeter**2
    rows["elongation"] = np.sqrt(1 - (minor / major) ** 2)
    rows["ellipticity"] = rows["circularity"] / (4 * np.pi**2 * major * minor / around**2)
    rows["inclusion_um2"] = inclusion_areas(smear, nuclei, labels) * UM_PER_PX**2
    beside = nearest(labels, nuclei.points + _TOUCH_PX * nuclei.normals)
    foreign = (beside != 0) & (beside != np.arange(1, len(nuclei) + 1)[:, None])
    rows["touches"] = foreign.any(axis=1)
    rows["touches"][beside[foreign] - 1] = True
    rows["colours"] = measure_colours(smear, nuclei, labels)
    return rows


def _clump_outlines(clumps: NDArray[np.bool_], corner: complex) -> NDArray[Any]:
    outlines = [np.empty(0, CLUMP_POINT)]
    if clumps.any():
        for contour in find_contours(np.pad(ndimage.binary_fill_holes(clumps), 1), 0.5):
            rows = np.zeros(len(contour), CLUMP_POINT)
            rows["point_um"] = ((contour - 1) @ [1j, 1] * CLUMP_STEP_PX + corner) * UM_PER_PX
            rows["starts"][0] = True
            outlines.append(rows)
    return np.concatenate(outlines)
