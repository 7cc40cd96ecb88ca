"""How a study is doing in use: its cases by night, drift and live performance."""

from collections.abc import Sequence
from dataclasses import dataclass

from thyroflow.tasks.evaluation.auc import Difference
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.live import live_performance
from thyroflow.tasks.report.sections import Figure, Section, Table, Text
from thyroflow.tasks.report.timelines import (
    Followed,
    Night,
    auc_over_time,
    counts_over_time,
    drift_over_time,
)

_MOST_DRIFTS = 10


@dataclass(frozen=True)
class Contest:
    """The challenger against the champion, on the cases with outcomes that both scored."""

    cases: int
    gain: Difference
    """The challenger's AUC minus the champion's."""


@dataclass(frozen=True)
class Monitoring:
    champion: int | None
    challenger: int | None = None
    nights: Sequence[Night] = ()
    followed: Sequence[Followed] = ()
    contest: Contest | None = None


def monitoring_sections(page: Monitoring) -> list[Section]:
    nights = sorted(page.nights, key=lambda night: night.day)
    scoring = counts_over_time(nights) if nights else Text(text="Nothing has been scored yet.")
    return [_live(page), _drift(nights, page.champion), Section(title="Cases", blocks=(scoring,))]


def _drift(nights: Sequence[Night], champion: int | None) -> Section:
    blocks: list[Text | Table | Figure] = []
    if not nights:
        blocks.append(Text(text="Drift is looked for once cases have been scored."))
    elif nights[-1].version != champion:
        blocks.append(Text(text="The last cases were not scored by the present champion."))
    elif drifts := nights[-1].drifts:
        caption = "What differs now from the champion's training data, worst first."
        if len(drifts) > _MOST_DRIFTS:
            caption += f" These are {_MOST_DRIFTS} of {len(drifts):,}."
        rows = tuple((drift.sentence, drift.shift, drift.p) for drift in drifts[:_MOST_DRIFTS])
        blocks.append(Table(caption=caption, header=("What moved", "SDs", "Adjusted p"), rows=rows))
    else:
        blocks.append(Text(text="No drift from the champion's training data shows at present."))
    if any(night.drifts for night in nights):
        blocks.append(drift_over_time(nights))
    return Section(title="Drift", blocks=tuple(blocks))


def _live(page: Monitoring) -> Section:
    title = "Live performance"
    followed = sorted((f for f in page.followed if len(f.outcome)), key=lambda f: f.version)
    if not followed:
        text = "No scored case has a diagnosis yet. Record a diagnosis on its case's page."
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
