"""The keys of the study file."""

import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.core.options import Options, StudyPath
from thyroflow.tasks.core.text import folded, listed, quoted, suggestion
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.tables.cells import cell_of
from thyroflow.tasks.tables.dates import Order, written
from thyroflow.tasks.tables.labels import label_key
from thyroflow.tasks.tables.numerals import Mark
from thyroflow.tasks.tables.options import (
    Eligible,
    Labels,
    Name,
    Names,
    Strata,
    as_list,
    as_text,
)
from thyroflow.tasks.tables.paths import Locator


def _located(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    folder = (info.context or {}).get("folder", Path.cwd())
    text = str(as_text(value))
    try:
        return Locator(folder).locate(re.sub(r"^~(?=[/\\]|$)", lambda _: str(Path.home()), text))
    except CaseError as error:
        raise ValueError(str(error)) from None


def _local(value: object) -> object:
    if str(value).lower().startswith("s3://"):
        raise ValueError("It must be on a disk of this machine. Only images may be in S3.")
    return value


def _root(root: str) -> str:
    return root if root.startswith("s3://") else str(Path(root).resolve())


def _cron(text: str) -> str:
    try:
        # Prefect has no last weekday of the month, and a sixth field would be read as seconds.
        if "LW" in text.upper() or len(text.split()) != 5:
            raise CronSimError
        next(CronSim(text, datetime.now(UTC)))
    except (CronSimError, StopIteration):
        raise ValueError(
            f"{quoted(text)} is not a schedule that ever comes due. Give minute, hour, day, month "
            'and weekday, as in "0 2 * * *" for 02:00 every night.'
        ) from None
    return " ".join(text.split())


LocalPath = Annotated[StudyPath, BeforeValidator(_located), BeforeValidator(_local)]
Root = Annotated[str, BeforeValidator(_located), AfterValidator(_root)]
Cron = Annotated[str, AfterValidator(_cron)]


class CohortSpec(Options):
    table: LocalPath
    """The table of cases: CSV, XLSX or Parquet."""
    outcome: Name
    """The column that holds the diagnosis."""
    positive: Labels = ()
    """The outcome's value or values whose risk is wanted; not needed for 0 and 1."""
    negative: Labels = ()
    """The outcome's other values, where there are several."""
    covariates: Names = ()
    """The columns that reach the model, known before the diagnosis; * and ? are wildcards."""
    categorical: Names = ()
    """Covariates whose numbers stand for categories."""
    one_case_per_patient: bool = False
    """Every case is another patient's, so case_id will do without patient_id."""
    columns: dict[str, Name] = Field(default_factory=dict)
    """The table's header for a column, where it differs, as in patient_id = "MRN"."""
    eligible: dict[str, Eligible] = Field(default_factory=dict)
    """Whom the model is for, as in size_mm = { max = 10 } or bethesda = ["AUS"]."""
    ratios: dict[str, Names] = Field(default_factory=dict)
    """One column divided by another, as in nlr = ["neutrophils", "lymphocytes"]."""
    strata: Strata | None = None
    """Groups with their own thresholds: "bethesda", or { column = "age", cuts = [55] }."""
    sheet: Name | None = None
    """The workbook's sheet, where several have the study's columns."""
    decimal: Mark | None = None
    """The decimal mark, "." or ",", where a column such as 1,234 leaves it open."""
    dates: Order | None = None
    """Either "day-first" or "month-first", where a column such as 01/02/2025 leaves it open."""

    @field_validator("ratios")
    @classmethod
    def _pairs(cls, ratios: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for name, parts in ratios.items():
            if len(parts) != 2 or not ratios.keys().isdisjoint(parts):
                raise ValueError(f'{name} needs two columns of the table: ["above", "below"].')
        return ratios

    @field_validator("negative")
    @classmethod
    def _opposite(cls, negative: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        positive = info.data.get("positive")
        if negative and positive == ():
            raise ValueError("Set positive as well.")
        if both := [n for n in negative if label_key(n) in map(label_key, positive or ())]:
            raise ValueError(f"{listed(map(quoted, both))} is positive too. Keep it in one list.")
        return negative


class HoldoutSpec(Options):
    share: float | None = Field(None, gt=0, lt=1)
    """The share of patients held out; by default 0.25, raised as far as 0.4 in a small cohort."""
    date_column: Name | None = Field(None, alias="date")
    """Or a column of dates, to hold out the later patients."""
    start: date | None = Field(None, alias="from")
    """With date, the first day that is held out, as in 2025-01-01."""
    column: Name | None = None
    """Or a column such as the site, to hold out the patients with some of its values."""
    values: Labels = ()
    """With column, the values that are held out."""

    @field_validator("start", mode="before")
    @classmethod
    def _day(cls, value: object) -> date:
        found = written(cell_of(value))
        if not (day := found.read(None) if found else None):
            raise ValueError(f"{quoted(str(value))} is not one clear day. Write it as 2025-01-31.")
        return day

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.date_column) != bool(self.start):
            raise ValueError('date and from go together: date = "exam_date", from = 2025-01-01.')
        if bool(self.column) != bool(self.values):
            raise ValueError('column and values go together: column = "site", values = ["B"].')
        # A rule by date splits the first cohort only, and later patients are drawn by share.
        if self.column and (self.date_column or self.share):
            raise ValueError("column decides alone who is held out. Remove share and date.")
        return self


class Schedule(Options):
    inbox: LocalPath = Field(Path("inbox"), validate_default=True)
    """The folder where tables of new cases are dropped."""
    outbox: LocalPath = Field(Path("scores"), validate_default=True)
    """The folder where their scores are written."""
    score: Cron = "0 2 * * *"
    """When to score the inbox: minute, hour, day, month, weekday."""
    retrain: Cron | None = None
    """When to retrain, as in "0 4 1 * *"; never unless set."""
    timezone: Name | None = None
    """Such as "Asia/Seoul"; by default the machine's."""
    auto_promote: bool = False
    """Promote a retrained version that passes the gate."""
    settle_seconds: float = Field(60, ge=0)
    """How long a case's files must be still before it is scored."""
    data_roots: Annotated[tuple[Root, ...], BeforeValidator(as_list)] = ()
    """Folders or s3:// prefixes outside the inbox that its tables may point into."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        zones = {folded(zone): zone for zone in available_timezones()}
        if folded(name) not in zones:
            cities = [zone for key, zone in zones.items() if key.endswith(f"/{folded(name)}")]
            near = f' Did you mean "{min(cities)}"?' if cities else suggestion(name, zones.values())
            raise ValueError(f'{quoted(name)} is not a time zone such as "Asia/Seoul".{near}')
        return zones[folded(name)]

    @field_validator("outbox")
    @classmethod
    def _outside_inbox(cls, outbox: Path, info: ValidationInfo) -> Path:
        if "inbox" in info.data and outbox.is_relative_to(info.data["inbox"]):
            raise ValueError("It is inside the inbox, so scores would be taken for new cases.")
        return outbox


class Study(Options):
    path: Path
    """The study file."""
    name: str
    method: str
    cohort: CohortSpec
    holdout: HoldoutSpec
    extractor: Extractor
    learner_name: str
    learner: Learner
    thresholds: ThresholdSpec
    gate: Limits
    schedule: Schedule
