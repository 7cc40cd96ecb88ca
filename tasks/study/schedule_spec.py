"""The keys under `[schedule]`."""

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
    as_list,
)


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
