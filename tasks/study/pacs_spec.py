"""The keys under `[pacs]`. Where the PACS is, and how to sign in, belongs to the home."""

from datetime import date
from typing import Self

from pydantic import Field, model_validator

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.text import matching
from thyroflow.tasks.study.holdout_spec import Day
from thyroflow.tasks.tables.options import Name, Names


class PacsSpec(Options):
    description: Names = Field(min_length=1)
    """The examinations' descriptions, in any letter case; * and ? are wildcards."""
    modality: Name | None = None
    """Such as "US" or "CT"; by default the method's."""
    since: Day | None = None
    """The first day to fetch; by default the day on which the study got its first champion."""
    until: Day | None = None
    """The last one."""
    late_days: int = Field(7, ge=1, le=3650)
    """By how many days an examination may reach the PACS after later ones."""
    send: bool = False
    """Store each result in its examination, as a structured report."""
    review: bool = True
    """Send a result only once a reviewer has confirmed its case in the console."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (self.since or date.min) > (self.until or date.max):
            raise ValueError("until is before since, so no examination would be fetched.")
        return self

    def selects(self, description: str) -> bool:
        return any(matching(pattern, [description]) for pattern in self.description)
