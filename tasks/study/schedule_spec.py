"""The keys under `[schedule]`."""

from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.text import folded, quoted, suggestion
from thyroflow.tasks.study.cohort_spec import LocalPath, located
from thyroflow.tasks.tables.options import (
    Name,
    Names,
    as_list,
)


def _root(root: str) -> str:
    return root if root.startswith("s3://") else str(Path(root).resolve())


@dataclass(frozen=True)
class SpeltCron:
    """A schedule as plain lists. Prefect's dialect reads ranges, steps and L in ways of its own."""

    text: str
    day_or: bool
    """Whether either of the day and the weekday is enough."""


def spell_out(cron: str) -> SpeltCron:
    read = CronSim(cron, datetime.now(UTC))
    weekdays = {day % 7 for day in read.weekdays if isinstance(day, int)}
    nth = sorted({(day[0] % 7, day[1]) for day in read.weekdays if isinstance(day, tuple)})
    dates = read.days - {CronSim.LAST}
    if nth and (weekdays or len(dates) < 31 or not read.day_and):
        raise ValueError(
            f"{quoted(cron)}: a weekday with L or # needs * as the day, and no plain weekday "
            'beside it, as in "0 4 * * 5L" for the last Friday.'
        )
    day = _spelt(dates, 31, ["L"] * (CronSim.LAST in read.days))
    weekday = _spelt(weekdays, 7, [f"L{d}" if n == CronSim.LAST else f"{d}#{n}" for d, n in nth])
    if not read.day_and and "*" in (day, weekday):
        day = weekday = "*"
    elif min(read.days) > max(monthrange(2000, month)[1] for month in read.months):
        day = "*"
    fields = _spelt(read.minutes, 60), _spelt(read.hours, 24), day, _spelt(read.months, 12), weekday
    return SpeltCron(" ".join(fields), not read.day_and)


def _spelt(numbers: set[int], every: int, more: Sequence[str] = ()) -> str:
    return "*" if len(numbers) == every else ",".join([*map(str, sorted(numbers)), *more])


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
    spell_out(text)
    return " ".join(text.split())


Root = Annotated[str, BeforeValidator(located), AfterValidator(_root)]
Cron = Annotated[str, AfterValidator(_cron)]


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
    score_hours: float = Field(12, gt=0, le=10_000)
    """The longest that a run of the inbox may take before `serve` ends it."""
    retrain_hours: float = Field(72, gt=0, le=10_000)
    """The same for retraining."""
    quiet_days: float = Field(7, gt=0, le=10_000)
    """Days without a new case after which an alert says that the feed has dried up."""
    data_roots: Annotated[tuple[Root, ...], BeforeValidator(as_list)] = ()
    """Folders or s3:// prefixes outside the inbox that its tables may point into."""
    dicom: bool = False
    """Make cases of the DICOM files in the inbox that no table lists."""
    series: dict[str, Names] = Field(default_factory=dict)
    """The series descriptions of each CT phase, as in { arterial = "*ART*" }; by default any that
    holds the phase's name."""
    staging: LocalPath | None = None
    """The folder for copies of examinations, which all workers must see; by default in the home."""
    staging_days: float = Field(30, gt=0, le=10_000)
    """How long those copies are kept, and a case waits for its covariates or its mask."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        zones = {folded(zone): zone for zone in available_timezones()}
        if folded(name) not in zones:
            cities = [zone for key, zone in zones.items() if key.endswith(f"/{folded(name)}")]
            near = f' Did you mean "{min(cities)}"?' if cities else suggestion(name, zones.values())
            raise ValueError(f'{quoted(name)} is not a time zone such as "Asia/Seoul".{near}')
        return zones[folded(name)]

    @field_validator("outbox", "staging")
    @classmethod
    def _outside_inbox(cls, folder: Path, info: ValidationInfo) -> Path:
        if "inbox" in info.data and folder.is_relative_to(info.data["inbox"]):
            what = "scores" if info.field_name == "outbox" else "copies"
            raise ValueError(f"It is inside the inbox, so {what} would be taken for new cases.")
        return folder
