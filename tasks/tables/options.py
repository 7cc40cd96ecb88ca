"""Options that name a table's columns, labels and ranges."""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.tables.cells import cell_of, spelt
from thyroflow.tasks.tables.labels import tidy


def as_text(value: object) -> object:
    """A header or label may be written as a number, a date or true, as it is in the table."""
    if isinstance(value, dict | list):
        return value
    if not (text := str(cell_of(value))):
        raise ValueError("It is empty. Fill it in or remove it.")
    return text


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple | dict) else [value]


Name = Annotated[str, BeforeValidator(as_text)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
Labels = Annotated[tuple[Annotated[Name, AfterValidator(tidy)], ...], BeforeValidator(as_list)]


class Range(Options):
    min: float | None = None
    """The smallest eligible value."""
    max: float | None = None
    """The largest eligible value."""

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give min, max or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({spelt(self.min)}) is above max ({spelt(self.max)}).")
        return self

    def __contains__(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        bounds = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{word} {spelt(at)}" for word, at in bounds if at is not None)


Eligible = Annotated[
    Annotated[Range, Tag("<range>")] | Annotated[Labels, Field(min_length=1), Tag("<labels>")],
    Discriminator(lambda rule: "<range>" if isinstance(rule, dict | Range) else "<labels>"),
]


class Strata(Options):
    column: Name
    """The column or ratio that divides the cohort."""
    cuts: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    """For numbers, where each further stratum starts."""

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @field_validator("cuts")
    @classmethod
    def _ascending(cls, cuts: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(cuts)))

    @property
    def labels(self) -> tuple[str, ...]:
        """The strata that the cuts make, such as <40, 40-<55 and ≥55."""
        cuts = [spelt(cut) for cut in self.cuts]
        between = (f"{low}-<{high}" for low, high in pairwise(cuts))
        return (f"<{cuts[0]}", *between, f"≥{cuts[-1]}") if cuts else ()

    def label(self, value: float) -> str:
        return self.labels[bisect_right(self.cuts, value)]
