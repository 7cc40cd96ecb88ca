"""Outlines that a person corrected in QuPath, read back from GeoJSON in level-0 pixels."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from skimage.measure import points_in_poly

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.cytology.geojson import CLUMP, MEASURED, REGION, STRAY
from thyroflow.tasks.cytology.outlines import Outlines, Points, enclosed, window_holds, xy
from thyroflow.tasks.cytology.working_scale import (
    AREA_UM2,
    NETWORK_STEP_PX,
    SMOOTHING_PX,
    UM_PER_PX,
)
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.regions import Region
from thyroflow.tasks.slides.slide import Slide

Area = Sequence[Points]
"""An outer ring, then its holes."""

_MAX_BYTES = 300_000_000
_KINDS = {"": MEASURED, STRAY.casefold(): MEASURED} | {
    kind.casefold(): kind for kind in (MEASURED, CLUMP, REGION)
}


@dataclass(frozen=True)
class Corrections:
    """In working pixels from the picture's corner."""

    nuclei: Outlines
    unresolved: Sequence[Area]
    regions: Sequence[Area]
    """Where they hold. With none, they hold for the whole picture."""

    def hold_at(self, points: Points) -> NDArray[np.bool_]:
        held = np.full(points.size, not self.regions)
        for rings in self.regions:
            inside = [points_in_poly(xy(points.ravel()), xy(ring)) for ring in rings]
            held |= np.logical_xor.reduce(inside)
        return held.reshape(points.shape)

    def near(self, window: Box) -> Outlines:
        """The nuclei around a window, from the centre of its first pixel."""
        points = self.nuclei.points[window_holds(window.grown(64), self.nuclei.centroids)]
        return Outlines(points - complex(window.left + 0.5, window.top + 0.5))

    def masks(self, window: Box) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """On the network's grid: where they hold, and what is unresolved there."""
        held = covered(self.regions, window) | (not self.regions)
        return held, held & covered(self.unresolved, window)


def files_of(given: Path | None, pictures: Sequence[Path]) -> list[Path | None]:
    """Each picture's file: the one given, or in a folder the one named after it."""
    if given is None:
        return [None] * len(pictures)
    if not given.is_dir():
        if len(pictures) > 1:
            raise CaseError(
                f"{given.name} can outline one picture, and the case has {len(pictures)}. Give a "
                f"folder with a file for each corrected one, such as {pictures[0].stem}.geojson."
            )
        return [given]
    found: list[Path | None] = [None] * len(pictures)
    for path in sorted(given.iterdir()):
        if path.suffix.lower() != ".geojson" or path.name.startswith("."):
            continue
        named = [
            n for n, picture in enumerate(pictures) if path.stem in (picture.stem, picture.name)
        ]
        if len(named) != 1 or found[named[0]]:
            raise CaseError(
                f"{given.name}/{path.name} is not named after one picture of its own. "
                f"Name it like {pictures[0].name}.geojson."
            )
        found[named[0]] = path
    if not any(found):
        raise CaseError(f"{given.name} holds no .geojson file. Export the outlines into it.")
    return found


def read_corrections(path: Path, slide: Slide) -> Corrections:
    stat = path.stat()
    if stat.st_size > _MAX_BYTES:
        raise CaseError(
            f"{path.name} has {stat.st_size / 1e6:,.0f} MB, and the limit is "
            f"{_MAX_BYTES / 1e6:,.0f}. Export only a {REGION} with the outlines in it."
        )
    return _read(path, (stat.st_size, stat.st_ctime_ns), slide.zoom)


def require_on_tissue(corrections: Corrections, regions: Sequence[Region], path: Path) -> None:
    centres = corrections.nuclei.centroids
    planned = np.zeros(len(centres), bool)
    for box in (box for region in regions for box in region.boxes):
        planned |= window_holds(box, centres)
    if planned.sum() < 0.9 * len(centres):
        raise CaseError(
            f"{(~planned).sum():,} of the {len(centres):,} nuclei in {path.name} lie on empty "
            "glass or beyond the picture. Give the file that was drawn on it, at full resolution."
        )


@lru_cache(maxsize=1)
def _read(path: Path, stamp: tuple[int, int], zoom: float) -> Corrections:
    """Kept, since each region of a slide asks again. `stamp` tells an edited file."""
    areas: dict[str, list[Area]] = {MEASURED: [], CLUMP: [], REGION: []}
    try:
        for name, area in _objects(json.loads(path.read_bytes(), object_hook=_with_rings)):
            if name.casefold() not in _KINDS:
                raise CaseError(
                    f'{path.name} has an object of the class "{name[:40]}". Delete it, or class '
                    f"it as {MEASURED}, {CLUMP} or {REGION}."
                )
            areas[_KINDS[name.casefold()]].append([ring / zoom for ring in area])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CaseError(
            f"{path.name} is not GeoJSON of outlined areas: it is damaged, in another format, or "
            "holds points or lines. In QuPath, use File > Export objects as GeoJSON."
        ) from error
    if not any(areas.values()):
        raise CaseError(f"{path.name} holds no outlines. In QuPath, export all objects.")
    rings = [area[0] for area in areas[MEASURED]]
    sizes = np.array([abs(enclosed(ring)) for ring in rings]) * UM_PER_PX**2
    if len(sizes) and (np.median(sizes) < AREA_UM2[0] or sizes.max() > 2 * AREA_UM2[1]):
        raise CaseError(
            f"{path.name} has nuclei of {sizes.min():,.1f} to {sizes.max():,.1f} µm², where "
            f"{AREA_UM2[0]} to {AREA_UM2[1]} are usual. Check the scale, and class an outline "
            f"that is no nucleus as {CLUMP} or {REGION}."
        )
    # A brush leaves crumbs, and importing a file twice leaves doubles.
    once = {ring.tobytes(): ring for ring, size in zip(rings, sizes, strict=True) if size >= 1}
    nuclei = Outlines.of(once.values()).smoothed(SMOOTHING_PX)
    held = Corrections(nuclei, (), areas[REGION]).hold_at(nuclei.centroids)
    return Corrections(nuclei[held], areas[CLUMP], areas[REGION])


def _with_rings(member: dict[str, Any]) -> Any:
    """A geometry as areas, while parsing: as lists, a slide's vertices would fill the memory."""
    if member.get("type") not in ("Polygon", "MultiPolygon"):
        return member
    polygons = [member["coordinates"]] if member["type"] == "Polygon" else member["coordinates"]
    areas = [[np.array(ring, float)[:, :2] @ [1, 1j] for ring in rings] for rings in polygons]
    if not all(len(ring) > 2 and np.isfinite(ring).all() for rings in areas for ring in rings):
        raise ValueError("a ring is degenerate")
    return {"areas": [[np.append(ring, ring[0]) for ring in rings] for rings in areas if rings]}


def _objects(parsed: Any) -> Iterator[tuple[str, Area]]:
    """QuPath writes a collection, a bare list or one feature, and a cell with its nucleus."""
    features = parsed.get("features", [parsed]) if isinstance(parsed, Mapping) else parsed
    for feature in features:
        classification = (feature.get("properties") or {}).get("classification") or {}
        name = classification.get("name") or ": ".join(classification.get("names", ()))
        for area in (feature.get("nucleusGeometry") or feature["geometry"])["areas"]:
            yield name.strip(), area


def covered(areas: Sequence[Area], window: Box) -> NDArray[np.bool_]:
    """The pixels of the window, on the network's grid, that lie in any of the areas."""
    size = tuple(-(-side // NETWORK_STEP_PX) for side in (window.width, window.height))
    mask = np.zeros(size[::-1], bool)
    for rings in areas:
        rings = [(ring - complex(window.left, window.top)) / NETWORK_STEP_PX for ring in rings]
        corners = xy(rings[0])
        if (corners.max(axis=0) > 0).all() and (corners.min(axis=0) < size).all():
            image = Image.new("1", (size[0], size[1]))
            for number, ring in enumerate(rings):
                ImageDraw.Draw(image).polygon(xy(ring).ravel().tolist(), fill=int(number == 0))
            mask |= np.asarray(image)
    return mask
