"""Lines that many commands print."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thyroflow.flows.results.scores import Alert

_LISTED = 10


def next_step(*arguments: object, home: Path | None = None) -> str:
    variable = f"THYROFLOW_HOME={shlex.quote(str(home))} " if home else ""
    return f"Next: {variable}thyroflow {shlex.join(map(str, arguments))}"


def alerts(open_alerts: Iterable[Alert]) -> list[str]:
    return [f"Alert ({a.kind}{'' if a.sent else ', not sent'}): {a.message}" for a in open_alerts]


def first_few(lines: Sequence[str]) -> list[str]:
    more = [f"And {len(lines) - _LISTED:,} more; --json lists them all."] * (len(lines) > _LISTED)
    return [*lines[:_LISTED], *more]
