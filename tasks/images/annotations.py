"""Outlines and boxes from labelme, CVAT and Pascal VOC files.

All three count in pixels from the picture's top left corner. Errors follow the file's name.
"""

import filecmp
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Base64Bytes, BaseModel, Field, TypeAdapter, ValidationError
from skimage.draw import polygon2mask

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import DamageError, decoding
from thyroflow.tasks.images.ultrasound import Scan

SUFFIXES = (".json", ".xml")
MAX_BYTES = 100_000_000

Corners = tuple[float, float, float, float]
"""(xmin, ymin, xmax, ymax)"""
Drawn = NDArray[np.bool_] | Corners

_Pixels = Annotated[float, Field(ge=-1e6, le=1e6)]
_Count = Annotated[int, Field(ge=0, le=10**9)]
_NUMBERS, _COUNTS = TypeAdapter(list[_Pixels]), TypeAdapter(list[_Count])
_UNKNOWN = "is not a labelme, Pascal VOC or CVAT for images file. Export it as one of those."


@dataclass(frozen=True)
class _Shape:
    label: str
    drawn: Drawn


class _LabelmeShape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[_Pixels, _Pixels]]
    shape_type: str | None = None
    mask: Base64Bytes | None = None


class _Labelme(BaseModel):
    shapes: list[_LabelmeShape]
    width: _Pixels | None = Field(None, alias="imageWidth")
    height: _Pixels | None = Field(None, alias="imageHeight")


def read_annotation(path: Path, scan: Scan, label: int | str | None) -> Drawn:
    """What is drawn on `scan` under one label. Lines and points, as of callipers, are left out."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise CaseError(f"has {size:,} bytes, and the limit is {MAX_BYTES:,}. Split it.")
    with decoding("is damaged or cut short. Export it again."):
        try:
            shapes = list((_labelme if path.suffix.lower() == ".json" else _xml)(path, scan))
        except ValidationError:
            raise CaseError("has a shape with missing or impossible values. Redraw it.") from None
    return _chosen(shapes, scan, label)


def _chosen(shapes: Sequence[_Shape], scan: Scan, label: int | str | None) -> Drawn:
    if not shapes:
        raise CaseError(f"has no outline or box for {scan.name}. Draw the nodule.")
    names = {shape.label.strip().casefold(): shape.label for shape in shapes}
    wanted = next(iter(names)) if label is None else str(label).strip().casefold()
    listed = ", ".join(names.values())
    if label is None and len(names) > 1:
        raise CaseError(f"has labels {listed}. Set label under [features].")
    if wanted not in names:
        raise CaseError(f"has no label {label}, only {listed}. Correct label under [features].")
    drawn = [shape.drawn for shape in shapes if shape.label.strip().casefold() == wanted]
    if masks := [each for each in drawn if not isinstance(each, tuple)]:
        return np.asarray(np.any(masks, axis=0))
    if len(set(drawn)) > 1:
        raise CaseError(
            f"has {len(drawn)} boxes labelled {names[wanted]} on {scan.name}. Give each nodule a "
            "row of its own, with its box in xmin, ymin, xmax and ymax."
        )
    return drawn[0]


def _labelme(path: Path, scan: Scan) -> Iterator[_Shape]:
    try:
        content = json.loads(path.read_bytes())
    except UnicodeDecodeError:
        raise CaseError("is not in UTF-8. Save it again with a recent labelme.") from None
    except (ValueError, RecursionError):
        raise DamageError from None
    if not isinstance(content, dict) or "shapes" not in content:
        raise CaseError(_UNKNOWN)
    file = _Labelme.model_validate(content)
    _check_size(scan, file.width, file.height)
    for shape in (shape for shape in file.shapes if len(shape.points) > 1):
        points = np.array(shape.points)
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        match shape.shape_type or "polygon":
            case "polygon":
                yield _Shape(shape.label, _polygon(points, scan))
            case "rectangle":
                yield _Shape(shape.label, (left, top, right, bottom))
            case "circle":
                radius = float(np.hypot(*(points[1] - points[0])))
                yield _Shape(shape.label, _ellipse(shape.points[0], (radius, radius), 0, scan))
            case "mask":
                with Image.open(io.BytesIO(shape.mask or b""), formats=["PNG"]) as image:
                    _check_fits(image.width, image.height, scan)
                    painted = np.asarray(image.convert("L")) > 0
                yield _Shape(shape.label, _placed(painted, int(left), int(top), scan))
            case "line" | "linestrip" | "points":
                pass
            case other:
                raise CaseError(f"has a shape of type {other}, which is not read. Draw a polygon.")


def _xml(path: Path, scan: Scan) -> Iterator[_Shape]:
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (ValueError, LookupError):
        raise CaseError("is in an encoding that is not read. Save it in UTF-8.") from None
    if root.tag == "annotation":
        _check_size(scan, *_NUMBERS.validate_python(_texts(root, "size/", "width height", "0")))
        for item in root.iterfind("object"):
            edges = _NUMBERS.validate_python(_texts(item, "bndbox/", "xmin ymin xmax ymax", ""))
            yield _Shape(item.findtext("name") or "", (edges[0], edges[1], edges[2], edges[3]))
    elif root.tag == "annotations" and root.find("track") is None:
        entry = _cvat_entry(root, scan)
        _check_size(scan, *_numbers(entry, "width height", "0"))
        for item in entry:
            if (drawn := _cvat_shape(item, scan)) is not None:
                yield _Shape(item.get("label", ""), drawn)
    else:
        raise CaseError(_UNKNOWN)


def _cvat_entry(root: ElementTree.Element, scan: Scan) -> ElementTree.Element:
    """By the picture's name, and among namesakes by the folders that it lies in."""
    path = scan.path or Path(scan.name)
    entries = [(PureWindowsPath(e.get("name", "")), e) for e in root.iterfind("image")]
    named = [(name, e) for name, e in entries if name.name.casefold() == path.name.casefold()]
    if len(named) > 1:
        named = [(name, e) for name, e in named if path.parts[-len(name.parts) :] == name.parts]
    if len(named) != 1:
        raise CaseError(f"does not list {scan.name} exactly once. Give that picture's annotations.")
    ((own_name, own),) = named
    # Features are cached under the files' content, which cannot tell two copies apart.
    folder = path.parent
    if path.parts[-len(own_name.parts) :] == own_name.parts:
        folder = path.parents[len(own_name.parts) - 1]
    for name, entry in entries:
        other = folder.joinpath(*name.parts)
        differs = [item.attrib for item in entry] != [item.attrib for item in own]
        if differs and not name.anchor and ".." not in name.parts and _is_copy(other, path):
            raise CaseError(
                f"has different outlines for {scan.name} and {other.name}, which are the same "
                "picture. Give each nodule a mask or a box of its own."
            )
    return own


def _is_copy(other: Path, path: Path) -> bool:
    try:
        return filecmp.cmp(other, path, shallow=False)
    except OSError:
        return False


def _cvat_shape(item: ElementTree.Element, scan: Scan) -> Drawn | None:
    (degrees,) = _numbers(item, "rotation", "0")
    match item.tag:
        case "polygon":
            numbers = _NUMBERS.validate_python(item.get("points", "").replace(";", ",").split(","))
            if len(numbers) % 2:
                raise DamageError
            return _polygon(np.reshape(numbers, (-1, 2)), scan)
        case "box":
            left, top, right, bottom = _numbers(item, "xtl ytl xbr ybr", "")
            if not degrees:
                return left, top, right, bottom
            centre = (left + right) / 2, (top + bottom) / 2
            return _ellipse(centre, ((right - left) / 2, (bottom - top) / 2), degrees, scan)
        case "ellipse":
            x, y, across, down = _numbers(item, "cx cy rx ry", "")
            return _ellipse((x, y), (across, down), degrees, scan)
        case "mask":
            x, y, width, height = map(int, _numbers(item, "left top width height", ""))
            runs = _COUNTS.validate_python(item.get("rle", "").split(","))
            _check_fits(width, height, scan)
            if sum(runs) != width * height:
                raise DamageError
            painted = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            return _placed(painted, x, y, scan)
    return None


def _texts(item: ElementTree.Element, prefix: str, names: str, default: str) -> list[str]:
    return [(item.findtext(prefix + name) or "").strip() or default for name in names.split()]


def _numbers(item: ElementTree.Element, names: str, default: str) -> list[float]:
    return _NUMBERS.validate_python([item.get(name, default) for name in names.split()])


def _check_size(scan: Scan, width: float | None, height: float | None) -> None:
    if width and height and (height, width) != scan.shape:
        raise CaseError(
            f"was drawn on a picture of {width:g} × {height:g} pixels, and {scan.name} is "
            f"{scan.shape[1]} × {scan.shape[0]}. Give the picture that it was drawn on."
        )


def _check_fits(width: int, height: int, scan: Scan) -> None:
    if not (0 < height <= scan.shape[0] + 1 and 0 < width <= scan.shape[1] + 1):
        raise DamageError


def _polygon(points: NDArray[np.float64], scan: Scan) -> NDArray[np.bool_]:
    """The pixels whose centres it encloses."""
    return np.asarray(polygon2mask(scan.shape, points[:, ::-1] - 0.5))


def _ellipse(
    centre: tuple[float, float], radii: tuple[float, float], degrees: float, scan: Scan
) -> NDArray[np.bool_]:
    angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    ring = radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)
    ring = complex(*centre) + ring * np.exp(1j * np.radians(degrees))
    return _polygon(np.column_stack([ring.real, ring.imag]), scan)


def _placed(painted: NDArray[np.bool_], left: int, top: int, scan: Scan) -> NDArray[np.bool_]:
    whole = Image.new("1", scan.shape[::-1])
    whole.paste(Image.fromarray(painted), (left, top))
    return np.asarray(whole.convert("L")) > 0
