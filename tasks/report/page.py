"""Sections as one HTML file that needs nothing else to open."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.report.sections import Cell, Section, Table

_FEW_PICTURES = 12
_THUMBNAIL_PX = 384


@dataclass(frozen=True)
class Tile:
    """A headline number."""

    label: str
    value: str
    detail: str = ""


def render_page(
    title: str,
    lead: str,
    sections: Sequence[Section],
    pictures: Sequence[Overlay] = (),
    *,
    opening: Sequence[Overlay] = (),
) -> str:
    """`opening` stands above the sections and `pictures` below, small if over a dozen."""
    many = len(pictures) > _FEW_PICTURES
    embedded = [(picture.caption, _jpeg_address(picture, small=many)) for picture in pictures]
    first = [(picture.caption, _jpeg_address(picture, small=False)) for picture in opening]
    return render("page.html", title, lead, sections, pictures=embedded, many=many, opening=first)


def render(
    template: str, title: str, lead: str, sections: Sequence[Section], **values: object
) -> str:
    filled = [section for section in sections if section.blocks]
    page = _templates().get_template(template)
    return page.render(
        {"pictures": (), "opening": ()} | values, title=title, lead=lead, sections=filled
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters.update(
        cell=_cell,
        numeric_columns=_numeric_columns,
        svg_address=lambda svg: _address("svg+xml", svg.encode()),
    )
    return templates


def _cell(value: Cell) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int):
        return shown(value, ",.0f")
    if math.isnan(value):
        return ""
    if 100 <= abs(value) < 1e7 or (value.is_integer() and abs(value) < 100):
        return shown(value, ",.0f")
    return shown(value, "#.3g")


def _numeric_columns(table: Table) -> set[int]:
    return {
        index
        for index, cells in enumerate(zip(*table.rows, strict=True))
        if not any(isinstance(cell, str) for cell in cells)
    }


def _jpeg_address(picture: Overlay, *, small: bool) -> str:
    image = Image.fromarray(picture.pixels)
    if small:
        image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    content = io.BytesIO()
    # Subsampled colour would smear outlines that are one pixel wide.
    image.save(content, "JPEG", quality=80 if small else 92, subsampling=0)
    return _address("jpeg", content.getvalue())


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
