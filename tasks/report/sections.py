"""What a page is made of. All text is plain, and is escaped when a page is written."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Cell = str | int | float | None


class _Block(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Text(_Block):
    kind: Literal["text"] = "text"
    text: str


class Table(_Block):
    kind: Literal["table"] = "table"
    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


class Figure(_Block):
    kind: Literal["figure"] = "figure"
    name: str
    """The stem of its SVG and CSV files."""
    caption: str
    svg: str
    numbers: Table
    """What is drawn, for the CSV file."""
    wide: bool = False


class Section(_Block):
    title: str
    blocks: tuple[Text | Table | Figure, ...]
