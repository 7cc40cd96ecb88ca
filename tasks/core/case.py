"""One row of a case table, read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

Value = float | str | None


@dataclass(frozen=True)
class Case:
    case_id: str
    patient_id: str
    place: str
    """Such as "cases.xlsx row 14", for messages."""
    cells: Mapping[str, str]
    """The whole row in canonical spelling, from which the case can be read again."""
    values: Mapping[str, Value]
    """Covariates, ratios and the columns that the learner adds. None is a blank."""
    files: Mapping[str, str]
    """The extractor's files, by column: absolute paths or `s3://` addresses."""
    numbers: Mapping[str, float]
    texts: Mapping[str, str]
    """With `numbers`, the extractor's other cells."""
    outcome: bool | None = None
    stratum: str | None = None
    group: str | None = None
    """Its cell in the `groups` column of `[model]`."""
    holdout_key: str | date | None = None
    """Its cell in the column that `[holdout]` names."""
    ineligible: str | None = None
    """Why `[cohort.eligible]` leaves it out."""
    problem: str | None = None
    """Why the row is rejected, naming the column and the value."""
    unnamed: bool = field(default=False, compare=False)
    """Whether its table has no `case_id` column, so that its ID is generated."""
