"""What a page is made of. All text is plain, and is escaped when a page is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from thyroflow.tasks.evaluation.estimate import Estimate

Cell = str | int | float | None

_EMPTY = (None, "", "n/a")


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

    def without_empty_columns(self) -> Self:
        columns = enumerate(zip(*self.rows, strict=True))
        kept = [at for at, cells in columns if any(cell not in _EMPTY for cell in cells)]
        header = tuple(self.header[at] for at in kept)
        rows = tuple(tuple(row[at] for at in kept) for row in self.rows)
        return self.model_copy(update={"header": header, "rows": rows}) if kept else self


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

    def without_empty_columns(self) -> Self:
        """What these cases cannot show, such as a spread from one repeat, gets no column."""
        blocks = [b.without_empty_columns() if isinstance(b, Table) else b for b in self.blocks]
        return self.model_copy(update={"blocks": tuple(blocks)})


@dataclass(frozen=True)
class Topic:
    """A section and its numbers, worked out once so that the page and MLflow cannot differ."""

    section: Section
    metrics: Mapping[str, float] = field(default_factory=dict)


def flat(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}.low": estimate.low, f"{name}.high": estimate.high}
