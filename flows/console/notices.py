"""A study's status in words: what has happened, how much it matters, and where to go."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from thyroflow.flows.commands.status import StudyStatus
from thyroflow.registry.alerts import AlertKind

Tone = Literal["bad", "warn", "news", "good", "idle"]
_WORST_FIRST = ("bad", "warn", "idle", "news", "good")


@dataclass(frozen=True)
class Notice:
    tone: Tone
    title: str
    text: str
    link: tuple[str, str] | None = None
    """A label, and a path under the study's."""
    since: datetime | None = None


_RUNS, _VERSIONS = ("See the runs", "/runs"), ("See the versions", "/versions")
_PERFORMANCE = ("See the performance", "/performance")
_ALERTS: dict[str, tuple[Tone, str, tuple[str, str] | None]] = {
    AlertKind.FAILED_RUN: ("bad", "A run failed", _RUNS),
    AlertKind.OVERDUE: ("bad", "Overdue", _RUNS),
    AlertKind.PAUSED: ("warn", "Schedule paused", _RUNS),
    AlertKind.HELD: ("bad", "Scoring is on hold", None),
    AlertKind.WAITING: ("warn", "Cases are waiting", _RUNS),
    AlertKind.PACS_DOWN: ("bad", "The PACS cannot be used", _RUNS),
    AlertKind.EXAMINATIONS_HELD: ("warn", "Examinations are waiting", None),
    AlertKind.REPORTS_HELD: ("warn", "Reports are held back", None),
    AlertKind.QUIET_FEED: ("warn", "No new cases are arriving", None),
    AlertKind.HEARTBEAT_FAILED: ("warn", "The heartbeat cannot be sent", None),
    AlertKind.BROKEN_TABLE: ("warn", "A table cannot be read", None),
    AlertKind.REJECTIONS: (
        "warn",
        "Many cases were rejected",
        ("See them", "/cases?status=rejected"),
    ),
    AlertKind.DRIFT: ("warn", "New cases differ from the training data", _PERFORMANCE),
    AlertKind.PERFORMANCE: ("bad", "The champion does worse than it did", _PERFORMANCE),
    AlertKind.FAILED_VALIDATION: ("bad", "The champion failed a validation", _VERSIONS),
    AlertKind.CHALLENGER_READY: ("news", "A new version is ready", _VERSIONS),
    AlertKind.CHALLENGER_FAILED: ("warn", "The challenger could not score", _VERSIONS),
}


def alert_notice(kind: str, message: str, since: datetime) -> Notice:
    tone, title, link = _ALERTS.get(kind, ("warn", kind.replace("_", " ").capitalize(), None))
    return Notice(tone, title, message, link, since)


def notices(status: StudyStatus, *, sends_alerts: bool = False) -> list[Notice]:
    """Worst first. A study is called well only if all else that there is to say is news."""
    found = [
        *_conditions(status),
        *(alert_notice(a.kind, a.message, a.since) for a in status.alerts),
    ]
    if sends_alerts and not all(alert.sent for alert in status.alerts):
        text = "An alert has not reached mail or chat, so nobody else may know of it."
        found.append(Notice("warn", "An alert was not sent", text))
    if all(notice.tone == "news" for notice in found):
        found.append(Notice("good", "Running", "The champion scores on schedule."))
    return sorted(found, key=lambda notice: _WORST_FIRST.index(notice.tone))


def unreadable(cause: str | None) -> Notice:
    cure = "Nothing is scored until whoever runs the server has mended it."
    return Notice("bad", "The study file cannot be read", f"{cause or ''} {cure}".strip())


def _conditions(status: StudyStatus) -> Iterator[Notice]:
    if status.retired:
        yield Notice("idle", "Retired", "This study has ended. Its records stay, and nothing runs.")
        return
    if status.champion is None:
        text = "No case is scored until a version has been trained and promoted."
        yield Notice("bad", "No champion", text, _VERSIONS)
    if status.overdue and AlertKind.OVERDUE not in {alert.kind for alert in status.alerts}:
        text = "A scheduled run has not succeeded in time, so new cases may not have been scored."
        yield Notice("bad", "Overdue", text, _RUNS)
    for note in status.notes:
        yield Notice("warn", "The champion is out of date", note, _RUNS)
    if status.loosened:
        yield Notice("news", "Passed with loosened limits", status.loosened, _VERSIONS)
    if status.override:
        text = "The champion was promoted although it did not pass the gate."
        yield Notice("warn", "Promoted against the gate", text, _VERSIONS)
    if status.auto_promote_paused and status.champion:
        text = "A version was rolled back. No other is promoted until a person does it."
        yield Notice("warn", "Automatic promotion paused", text, _VERSIONS)
