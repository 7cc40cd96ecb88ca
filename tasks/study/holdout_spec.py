"""The keys under `[holdout]`."""

from datetime import date
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.text import quoted
from thyroflow.tasks.tables.cells import cell_of
from thyroflow.tasks.tables.dates import written
from thyroflow.tasks.tables.options import (
    Labels,
    Name,
)

LARGEST_SHARE = 0.4


def _day(value: object) -> date:
    found = written(cell_of(value))
    if not (day := found.read(None) if found else None):
        raise ValueError(f"{quoted(str(value))} is not one clear day. Write it as 2025-01-31.")
    return day


Day = Annotated[date, BeforeValidator(_day)]


class HoldoutSpec(Options):
    share: float | None = Field(None, ge=0, lt=1)
    """The share of patients held out: 0.25 to 0.4 by default; with 0, cross-validation judges."""
    date_column: Name | None = Field(None, alias="date")
    """Or a column of dates, to hold out the later patients."""
    start: Day | None = Field(None, alias="from")
    """With date, the first day that is held out, as in 2025-01-01."""
    column: Name | None = None
    """Or a column such as the site, to hold out the patients with some of its values."""
    values: Labels = ()
    """With column, the values that are held out."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.date_column) != bool(self.start):
            raise ValueError('date and from go together: date = "exam_date", from = 2025-01-01.')
        if bool(self.column) != bool(self.values):
            raise ValueError('column and values go together: column = "site", values = ["B"].')
        # A rule by date splits the first cohort only, and later patients are drawn by share.
        if self.column and (self.date_column or self.share is not None):
            raise ValueError("column decides alone who is held out. Remove share and date.")
        if self.date_column and self.share == 0:
            raise ValueError("share = 0 holds nobody out, and date does. Remove one of them.")
        return self


def needs_cross_validation(positive: int, negative: int, min_patients: int) -> bool:
    """Whether the gate has enough patients of each outcome only if it judges all of them."""
    rarer = min(positive, negative)
    # As in choosing the default share, a tenth is spare for the cases that abstain.
    return min_patients <= rarer and LARGEST_SHARE * rarer < min_patients + min_patients // 10
