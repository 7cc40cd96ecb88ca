"""The outline that an extractor measured, as contours on the DICOM images."""

from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from scipy.spatial import ConvexHull
from skimage.measure import approximate_polygon, find_contours

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.extractor import Extractor, Inputs
from thyroflow.tasks.core.outline import BOX, Outline
from thyroflow.tasks.dicom.findings import Contour, Instance, Tracing
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.images.dicom_files import dicom_files
from thyroflow.tasks.images.dicom_frames import Frame
from thyroflow.tasks.images.dicom_series import is_slice, main_stack
from thyroflow.tasks.images.dicom_values import read_header, text
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.radiomics.extractor import CtRadiomics
from thyroflow.tasks.radiomics.phase import Phase
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics
from thyroflow.tasks.ultrasound.outline import from_box, from_polygon


def trace(extractor: Extractor, inputs: Inputs, outline: Outline | None) -> tuple[Tracing, ...]:
    """`outline` is the score's, if its version has an outliner."""
    if isinstance(extractor, UltrasoundRadiomics):
        return (_of_picture(extractor, inputs, outline),)
    needs = ImageNeeds.of(extractor)
    assert needs and isinstance(extractor, CtRadiomics)
    return tuple(_of_phase(extractor, inputs, *each) for each in needs.prefixes.items())


def _of_picture(extractor: UltrasoundRadiomics, inputs: Inputs, outline: Outline | None) -> Tracing:
    scan = read_scan(inputs.files["image"])
    if outline and outline.polygon:
        nodule = from_polygon(outline.polygon, scan.shape)
    else:
        box = outline.box if outline else tuple(inputs.numbers[name] for name in BOX)
        nodule = from_box(box, scan.shape)
    line = np.vstack([nodule.outline, nodule.outline[:1]])
    contour = Contour(_instance(read_header(inputs.files["image"])), None, _points(line))
    if extractor.scale == "pixels":
        return Tracing("", (contour,), None)
    return Tracing("", (contour,), _axes(line * extractor.pixel_size(inputs, scan, nodule)))


def _of_phase(extractor: CtRadiomics, inputs: Inputs, name: str, prefix: str) -> Tracing:
    """Slice by slice as the series is stored, which need not be how it is turned for measuring."""
    phase = Phase.read(extractor, inputs, prefix)
    mask, volume = phase.mask(f"{prefix}mask"), phase.image
    voxels = np.argwhere(mask.inside) + [part.start for part in mask.box]
    centres = volume.origin + voxels @ volume.axes
    frames = _frames(inputs.files[f"{prefix}image"])
    half_slice = np.abs(volume.axes @ frames[0].normal).max() / 2
    contours, largest, axes_mm = [], 0, None
    for frame in frames:
        offsets = centres - frame.position
        own = offsets[np.abs(offsets @ frame.normal) < half_slice]
        if not len(own):
            continue
        pixels = np.rint(own @ np.linalg.pinv(frame.axes)).astype(int)
        corner = pixels.min(axis=0) - 1
        plane = np.zeros(pixels.max(axis=0) - corner + 2)
        plane[tuple((pixels - corner).T)] = 1
        lines = [approximate_polygon(each, 1e-3) + corner for each in find_contours(plane, 0.5)]
        number = frame.index + 1 if frame.encoding.frames > 1 else None
        contours += [Contour(_instance(frame.dataset), number, _points(each)) for each in lines]
        if len(own) > largest:
            spacing = np.linalg.norm(frame.axes, axis=1)
            largest, axes_mm = len(own), _axes(np.vstack(lines) * spacing)
    return Tracing(name, tuple(contours), axes_mm)


def _frames(series: Path) -> list[Frame]:
    headers = filter(is_slice, map(read_header, dicom_files(series)))
    return main_stack([frame for header in headers for frame in Frame.all_in(header)])


def _instance(header: Dataset) -> Instance:
    return Instance(
        *(text(header, f"{each}UID") for each in ("SeriesInstance", "SOPInstance", "SOPClass"))
    )


def _points(line: Floats) -> tuple[tuple[float, float], ...]:
    """From (y, x), where whole numbers are the centres of pixels."""
    return tuple((round(x + 0.5, 3), round(y + 0.5, 3)) for y, x in line.tolist())


def _axes(points_mm: Floats) -> tuple[float, float]:
    hull = points_mm[ConvexHull(points_mm).vertices]
    chords = (hull[:, None] - hull).reshape(-1, 2)
    longest = chords[np.hypot(*chords.T).argmax()]
    length = float(np.hypot(*longest))
    return round(length, 1), round(float(np.ptp(hull @ [longest[1], -longest[0]])) / length, 1)
