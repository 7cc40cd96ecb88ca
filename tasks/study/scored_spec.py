"""The keys under `[scored]`: how cases that were scored earlier join a cohort that has changed."""

from datetime import date
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.tables.options import Name, as_list

Versions = Annotated[tuple[int, ...], BeforeValidator(as_list)]


class Conversion(Options):
    column: Name
    """By the cohort's name for it."""
    versions: Versions = Field(min_length=1)
    """The versions that scored the cases."""
    until: date | None = None
    """The last day on which such a case was scored, if the feed has changed since."""
    factor: float | None = Field(None, gt=0)
    """What the numbers are multiplied by; 1 says that they are right as they are."""
    labels: dict[str, Name] = Field(default_factory=dict)
    """Or the cohort's label for each of theirs, as in { M = "male" }."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.factor is None) == (not self.labels):
            raise ValueError("Give factor for numbers, or labels for categories.")
        return self


class ScoredSpec(Options):
    rename: dict[str, Name] = Field(default_factory=dict)
    """The cohort's name for a column of earlier scored cases, as in { size = "size_mm" }."""
    convert: tuple[Conversion, ...] = ()
    """Their units or labels, as in [{ column = "size", factor = 0.1, versions = [1] }]."""
    exclude_versions: Versions = ()
    """The versions whose scored cases are not trained on."""
