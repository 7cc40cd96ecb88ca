"""Dates in the usual spellings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from dateutil.parser import parserinfo

Order = Literal["day-first", "month-first"]

_TIME = r"(?:[T ,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?(?:Z|UTC|[+-][\d:]+)?)?"
_FIELD = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_GAP = r"[-/., 年月년월]+"
_DATE = re.compile(rf"{_FIELD}{_GAP}{_FIELD}{_GAP}(\d{{1,4}})[.日일]?{_TIME}", re.IGNORECASE)
_MONTHS = parserinfo()

DAY_ZERO = date(1899, 12, 30)
"""What Excel counts days from, unless a workbook says otherwise."""
# From 1990 to 2060. Smaller numbers could be today's dates as SAS, Stata or R count them.
_DAY_NUMBERS = range(32_874, 58_441)


@dataclass(frozen=True)
class Written:
    """A date's readings, which are the same where its spelling leaves no doubt."""

    day_first: date | None
    month_first: date | None
    time: str
    """Such as " 14:30:00", or empty at midnight."""

    def read(self, order: Order | None) -> date | None:
        if self.day_first and self.month_first and self.day_first != self.month_first:
            return {"day-first": self.day_first, "month-first": self.month_first}.get(order or "")
        return self.day_first or self.month_first


def written(cell: str) -> Written | None:
    if not (found := _DATE.fullmatch(cell)):
        return None
    first, second, last, hour, minute, seconds, half = found.groups("")
    readings: tuple[date | None, date | None]
    if first.isalpha():
        readings = (_date(last, first, second),) * 2
    elif len(first) == 4:
        readings = (_date(first, second, last),) * 2
    elif second.isalpha():
        readings = (_date(last, second, first),) * 2
    else:
        readings = _date(last, second, first), _date(last, first, second)
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    time = f" {hours:02}:{minute or '00'}:{seconds or '00'}".removesuffix(" 00:00:00")
    return Written(*readings, time) if any(readings) else None


def numbered(cell: str, day_zero: date) -> Written | None:
    """A date that a spreadsheet shows as its number, such as 45356, with or without a time."""
    found = re.fullmatch(r"([0-9]{5})(?:[.,][0-9]+)?", cell)
    if not found or int(found[1]) not in _DAY_NUMBERS:
        return None
    day = day_zero + timedelta(int(found[1]))
    return Written(day, day, "")


def order_of(column: Iterable[Written | None], stated: Order | None) -> Order | None:
    """The order that the column's own dates prove, else the stated one. None if they disagree."""
    proven: set[Order] = {
        "day-first" if each.day_first else "month-first"
        for each in column
        if each and not (each.day_first and each.month_first)
    }
    if len(proven) > 1:
        return None
    return proven.pop() if proven else stated


def year_may_lead(cells: Iterable[str]) -> bool:
    """Whether dates such as 24.03.17 look like year, month, day: the last field varies most."""
    short = [re.match(r"(\d\d)\D(\d\d)\D(\d\d)(?!\d)", cell) for cell in cells]
    fields = [found.groups() for found in short if found]
    varies_last = len({each[2] for each in fields}) > len({each[0] for each in fields})
    return varies_last and all(_date(*each) for each in fields)


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    try:
        return date(century + int(year), _MONTHS.month(month) or int(month), int(day))
    except ValueError:
        return None
