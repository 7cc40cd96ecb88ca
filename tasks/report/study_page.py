"""One page on a running study: last night, the champion, drift and live performance."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from thyroflow.tasks.evaluation.auc import Difference
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.live import live_performance
from thyroflow.tasks.report.page import Tile, render
from thyroflow.tasks.report.sections import Figure, Section, Table, Text
from thyroflow.tasks.report.timelines import (
    Followed,
    Night,
    auc_over_time,
    counts_over_time,
    drift_over_time,
)

__all__ = ["Contest", "Event", "Followed", "Night", "OpenAlert", "StudyPage", "render_study_page"]

_MOST_DRIFTS = 10


@dataclass(frozen=True)
class OpenAlert:
    kind: str
    since: datetime
    message: str


@dataclass(frozen=True)
class Event:
    """A step in the study's history."""

    when: datetime
    version: int | None
    what: str
    """Such as "promoted"."""
    detail: str = ""


@dataclass(frozen=True)
class Contest:
    """The challenger against the champion, on the cases with outcomes that both scored."""

    cases: int
    gain: Difference
    """The challenger's AUC minus the champion's."""


@dataclass(frozen=True)
class StudyPage:
    study: str
    written: datetime
    champion: int | None
    challenger: int | None = None
    nights: Sequence[Night] = ()
    history: Sequence[Event] = ()
    alerts: Sequence[OpenAlert] = ()
    followed: Sequence[Followed] = ()
    contest: Contest | None = None
    notes: Sequence[str] = ()
    """Such as the champion's override, or that the data is synthetic."""


def render_study_page(page: StudyPage) -> str:
    nights = sorted(page.nights, key=lambda night: night.day)
    tiles = [
        Tile(role, "none" if version is None else f"version {version}")
        for role, version in (("Champion", page.champion), ("Challenger", page.challenger))
    ]
    if nights:
        last = nights[-1]
        counts = {"Scored": last.scored, "Abstained": last.abstained, "Rejected": last.rejected}
        tiles += [Tile(label, f"{n:,}", f"on {last.day}") for label, n in counts.items()]
    scoring = counts_over_time(nights) if nights else Text(text="Nothing has been scored yet.")
    sections = [
        Section(title="Cases", blocks=(scoring,)),
        _drift(nights, page.champion),
        _live(page),
        _history(page.history),
    ]
    lead = f"Written {page.written:%Y-%m-%d %H:%M %Z}".strip() + "."
    values = {"tiles": tiles, "alerts": page.alerts, "notes": page.notes}
    return render("study.html", page.study, lead, sections, **values)


def _drift(nights: Sequence[Night], champion: int | None) -> Section:
    blocks: list[Text | Table | Figure] = []
    if nights and nights[-1].version != champion:
        blocks.append(Text(text="The last cases were not scored by the present champion."))
    elif nights and (drifts := nights[-1].drifts):
        caption = "What differs now from the champion's training data, worst first."
        if len(drifts) > _MOST_DRIFTS:
            caption += f" These are {_MOST_DRIFTS} of {len(drifts):,}."
        rows = tuple((drift.sentence, drift.shift, drift.p) for drift in drifts[:_MOST_DRIFTS])
        blocks.append(Table(caption=caption, header=("What moved", "SDs", "Adjusted p"), rows=rows))
    elif nights:
        blocks.append(Text(text="No drift from the champion's training data shows at present."))
    if any(night.drifts for night in nights):
        blocks.append(drift_over_time(nights))
    return Section(title="Drift", blocks=tuple(blocks))


def _live(page: StudyPage) -> Section:
    title = "Live performance"
    followed = sorted((f for f in page.followed if len(f.outcome)), key=lambda f: f.version)
    if not followed:
        text = "No scored case has an outcome yet. Record diagnoses with thyroflow outcomes."
        return Section(title=title, blocks=(Text(text=text),))
    roles = {page.champion: " (champion)", page.challenger: " (challenger)"}
    rows = []
    for each in reversed(followed):
        live = live_performance(each.outcome, each.risk, each.call, each.patients)
        estimates = (each.validated_auc, live.auc, live.sensitivity, live.specificity)
        fit = (live.calibration.intercept, live.calibration.slope)
        rows.append(
            (
                f"{each.version}{roles.get(each.version, '')}",
                f"{live.positive_patients:,} / {live.negative_patients:,}",
                *(f"{estimate:.2f}".replace(" (", "\n(") for estimate in (*estimates, *fit)),
                shown(live.calibration.brier, ".3f"),
            )
        )
    caption = (
        "Scored cases whose outcome has arrived, without the patients that a version trained on. "
        "If mostly suspicious cases get a diagnosis, these figures are biased."
    )
    header = ("Version", "Positive / negative patients", "Validated AUC", "Live AUC")
    more = ("Sensitivity", "Specificity", "Calibration intercept", "Calibration slope", "Brier")
    blocks: list[Text | Table | Figure] = [
        Table(caption=caption, header=(*header, *more), rows=tuple(rows))
    ]
    if page.contest:
        gain = page.contest.gain
        lean = "The two cannot be told apart yet."
        if gain.low > 0 or gain.high < 0:
            lean = f"The {'challenger' if gain.low > 0 else 'champion'} is better."
        text = (
            f"On the {page.contest.cases:,} cases with an outcome that both scored, the "
            f"challenger's AUC minus the champion's is {gain:.3f}. {lean}"
        )
        blocks.append(Text(text=text))
    return Section(title=title, blocks=(*blocks, auc_over_time(followed)))


def _history(history: Sequence[Event]) -> Section:
    rows = tuple(
        (f"{event.when:%Y-%m-%d %H:%M}", event.version, event.what, event.detail)
        for event in sorted(history, key=lambda event: event.when)[::-1]
    )
    table = Table(caption="Newest first.", header=("When", "Version", "What", "Detail"), rows=rows)
    return Section(title="History", blocks=(table,) if rows else ())
