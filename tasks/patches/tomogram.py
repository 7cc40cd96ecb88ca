"""Refractive-index tomograms and their projections, from TIFF and Tomocube TCF files."""

import math
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import DamageError, decoding
from thyroflow.tasks.images.pictures import Colour, Rgb, to_rgb
from thyroflow.tasks.images.tiff_metadata import calibration, checked, decoded, is_whole
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.ome import open_tiff
from thyroflow.tasks.slides.pyramid import Level, Pyramid

MAX_PLANE_PIXELS = 8192**2
MAX_VOXELS = 4_000_000_000
STEPS = 10_000
"""Per unit of refractive index. Instruments store whole steps, so floats are rounded to them."""

_PLAUSIBLE = (1.2, 1.8)
_MOST_CHANNELS = 8
_SLAB_VOXELS = 32_000_000
_UNREADABLE = (
    "cannot be read as a TIFF or TCF tomogram: it is truncated, damaged or of another kind. "
    "Export it again."
)


class FieldOfView(Pyramid):
    """One field of view, held whole."""

    def __init__(self, path: Path, samples: NDArray[Any], scale: Iterable[float] | None) -> None:
        super().__init__(path)
        self.samples = samples
        height, width = samples.shape[:2]
        self.levels = (Level(Box(0, 0, width, height), 1, width, height),)
        if scale is not None:
            # Some formats hold a scale in single precision, which must not shift the grid.
            x, y = (float(f"{side:.6g}") for side in scale)
            self.recorded_um_per_px = (x, y)

    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        return to_rgb(self.samples[box.inside(self.levels[0].bounds)], background=fill)

    def close(self) -> None:
        """The file was closed once it was read."""


def is_tcf(path: Path) -> bool:
    return path.suffix.lower() == ".tcf" or bool(h5py.is_hdf5(path))


def read_projection(path: Path) -> FieldOfView:
    """The maximum along z, as (y, x) float32 in `STEPS`. What was not measured is medium."""
    with decoding(_UNREADABLE, path.name):
        stored, scale = _tcf_projection(path) if is_tcf(path) else _tiff_projection(path)
    measured = np.isfinite(stored) & (stored > 0)
    typical = float(np.median(stored[measured])) if measured.any() else 0.0
    unit = next((u for u in (1, STEPS) if _PLAUSIBLE[0] <= typical / u <= _PLAUSIBLE[1]), None)
    if unit is None:
        raise CaseError(
            f"{path.name} holds values around {typical:.4g}, which is no refractive index. "
            "Export the values themselves (near 1.34) or the values times 10,000."
        )
    steps = np.rint(stored.astype(np.float64) * (STEPS / unit)).astype(np.float32)
    steps[~measured] = medium_of(steps[measured])
    return FieldOfView(path, steps, scale)


def medium_of(steps: NDArray[np.float32]) -> float:
    return float(np.percentile(steps, 5, method="lower"))


def read_brightfield(path: Path) -> FieldOfView:
    """A TCF's colour picture."""
    with decoding(_UNREADABLE, path.name), h5py.File(path, locking=False) as file:
        data, scale = _tcf_image(path, file, ("BF",))
        if data.ndim != 3 or 3 not in (data.shape[0], data.shape[2]):
            raise CaseError(f"The picture in {path.name} is not in colour. Give a colour one.")
        channels_last = data.shape[2] == 3
        _check_size(path, (3, *(data.shape[:2] if channels_last else data.shape[1:])))
        samples = data[()] if channels_last else np.moveaxis(data[()], 0, 2)
    return FieldOfView(path, to_rgb(samples), scale)


def _check_size(path: Path, shape: tuple[int, ...]) -> None:
    for count, limit, what in (
        (math.prod(shape[-2:]), MAX_PLANE_PIXELS, "pixels a plane"),
        (math.prod(shape), MAX_VOXELS, "voxels"),
    ):
        if count > limit:
            raise CaseError(
                f"{path.name} has {count:,} {what}, and the limit is {limit:,}. Crop it."
            )


def _tcf_image(
    path: Path, file: h5py.File, kinds: tuple[str, ...]
) -> tuple[h5py.Dataset, tuple[float, float] | None]:
    """The first of `kinds` that the file has, and its scale as (x, y)."""
    group = next((file[f"Data/{k}"] for k in kinds if f"Data/{k}/000000" in file), None)
    if group is None:
        wanted = " or ".join(f"/Data/{kind}/000000" for kind in kinds)
        raise CaseError(f"{path.name} has no {wanted}. Export it again with that image.")
    if len(group) > 1:
        raise CaseError(f"{path.name} has {len(group)} time points. Export the one to use.")
    data = group["000000"]
    # Data kept in other files would escape the case's digest, and the inbox.
    if not isinstance(data, h5py.Dataset) or data.file != file or data.is_virtual or data.external:
        raise CaseError(f"{path.name} does not hold its own pixels. Export it again as one file.")
    x, y = (group.attrs.get(f"Resolution{axis}") for axis in "XY")
    if x is None or y is None:
        return data, None
    return data, (float(np.ravel(x)[0]), float(np.ravel(y)[0]))


def _tcf_projection(path: Path) -> tuple[NDArray[Any], tuple[float, float] | None]:
    with h5py.File(path, locking=False) as file:
        data, scale = _tcf_image(path, file, ("3D", "2DMIP"))
        if data.ndim not in (2, 3) or data.size == 0 or data.dtype.kind not in "uif":
            raise DamageError
        _check_size(path, data.shape)
        if data.ndim == 2:
            return data[()], scale
        depth = max(1, _SLAB_VOXELS // math.prod(data.shape[1:]))
        slabs = (np.fmax.reduce(data[z : z + depth]) for z in range(0, len(data), depth))
        return reduce(np.fmax, slabs), scale


def _tiff_projection(path: Path) -> tuple[NDArray[Any], tuple[float, float] | None]:
    with open_tiff(path) as tiff:
        if not tiff.series:
            raise DamageError
        main = max(tiff.series, key=lambda series: series.size)
        page, sizes = checked(main.keyframe), main.sizes
        _check_size(path, main.shape)
        if page.samplesperpixel > 1:
            raise CaseError(f"{path.name} is a colour picture. Give the refractive index itself.")
        stacked = {
            name: n for name, n in sizes.items() if name not in ("height", "width") and n > 1
        }
        scenes = sum(other.shape == main.shape for other in tiff.series) if tiff.is_ome else 1
        # Some writers call any stack's axis channels, but no tomogram has just a few planes.
        channels = 1 < stacked.get("channel", 1) <= _MOST_CHANNELS
        if scenes > 1 or len(stacked) > 1 or "time" in stacked or channels:
            raise CaseError(
                f"{path.name} holds several time points, channels or fields. Export the one "
                "tomogram to use, with its planes along z."
            )
        if page.dtype is None or page.dtype.kind not in "uif":
            raise DamageError
        # Only OME says which pages belong together, and those may lie in other files.
        pages = main.pages if tiff.is_ome else tiff.pages
        planes = [plane for plane in pages if plane is not None and plane.shape == page.shape]
        _check_size(path, (len(planes), *page.shape))
        declared = (tiff.imagej_metadata or {}).get("images", main.size // page.size)
        if not (isinstance(declared, int) and max(1, declared) <= len(planes) and is_whole(tiff)):
            raise DamageError
        projection = reduce(np.fmax, (decoded(plane, page) for plane in planes))
        if projection.ndim == 3:
            projection = np.fmax.reduce(projection)
        return projection, calibration(tiff, page)
