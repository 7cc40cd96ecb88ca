"""A study's figures over time."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.evaluation.auc import auc_interval
from thyroflow.tasks.evaluation.drift import MIN_SHIFT, Drift
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.sections import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NIGHTS = 366
_MOST_VERSIONS = 6


@dataclass(frozen=True)
class Night:
    """All the runs of one day."""

    day: date
    scored: int
    abstained: int
    rejected: int
    drifts: Sequence[Drift] = ()
    """What `find_drift` found that night."""
    version: int | None = None
    """The one that scored last."""


@dataclass(frozen=True)
class Followed:
    """One version's scored cases that have gained an outcome, row for row."""

    version: int
    validated_auc: Estimate
    days: Sequence[date]
    """When each was scored."""
    outcome: Bools
    risk: Floats
    call: Bools
    patients: Ints


def counts_over_time(nights: Sequence[Night]) -> Figure:
    colours = {"scored": figures.BLUE, "abstained": figures.GREY, "rejected": figures.RED}
    numbers = pd.DataFrame(
        [(n.day, n.scored, n.abstained, n.rejected) for n in nights[-_MOST_NIGHTS:]],
        columns=["day", *colours],
    )
    # Steps draw a year far faster than a bar for each night.
    days = pd.date_range(numbers.day.min(), numbers.day.max() + timedelta(1))
    daily = numbers.groupby("day").sum().reindex(days[:-1].date, fill_value=0)
    fig, ax = figures.new_figure(figures.WIDE, 2.6)
    below = np.zeros(len(daily))
    for status, colour in colours.items():
        above = below + daily[status].to_numpy()
        edges = (days - pd.Timedelta(hours=12)).to_numpy()
        ax.stairs(above, edges, baseline=below, fill=True, color=colour, label=status)
        below = above
    ax.set(ylabel="Cases", ylim=(0, max(below.max(), 1) * 1.05))
    ax.locator_params(axis="y", integer=True)
    fig.legend(loc="outside upper right", ncols=3, **figures.LEGEND)
    _date_axis(ax, list(numbers.day))
    return figures.finish(fig, "cases", "Cases per night.", numbers)


def drift_over_time(nights: Sequence[Night]) -> Figure:
    numbers = pd.DataFrame(
        [
            (n.day, len(n.drifts), max((abs(drift.shift) for drift in n.drifts), default=np.nan))
            for n in nights[-_MOST_NIGHTS:]
        ],
        columns=["day", "drifted", "largest_shift"],
    )
    fig, (count, shift) = figures.new_panels(2, 1, figures.WIDE, 3.4, sharex=True)
    count.plot(numbers.day, numbers.drifted, ".-", color=figures.RED, markersize=4, clip_on=False)
    count.set(ylabel="Things that\ndrifted", ylim=(0, None))
    count.locator_params(axis="y", integer=True, nbins=4)
    shift.plot(numbers.day, numbers.largest_shift, ".", color=figures.RED, markersize=4)
    shift.axhline(MIN_SHIFT, color=figures.GREY, linestyle=":", linewidth=1)
    shift.set(ylabel="Largest shift\n(training SDs)", ylim=(0, None))
    _date_axis(shift, list(numbers.day))
    caption = "Each night's look at the recent cases. A shift counts above the dotted line."
    return figures.finish(fig, "drift", caption, numbers)


def auc_over_time(followed: Sequence[Followed]) -> Figure:
    fig, ax = figures.new_figure(figures.WIDE, 3.2)
    tables = []
    for each, colour in zip(followed[-_MOST_VERSIONS:], figures.COLOURS, strict=False):
        table = _periods(each)
        errors = (table.auc - table.low, table.high - table.auc)
        style: dict[str, Any] = {"color": colour, "linewidth": 1.2}
        label = f"version {each.version}"
        ax.errorbar(
            table.day, table.auc, errors, fmt="o-", markersize=4, capsize=3, label=label, **style
        )
        span = np.array([min(each.days), max(each.days) + timedelta(1)])
        ax.plot(span, [each.validated_auc.value] * 2, linestyle=":", **style)
        tables.append(table.assign(version=each.version))
    ax.set(ylabel="AUC", ylim=(min(0.5, ax.get_ylim()[0]), 1.01))
    fig.legend(loc="outside upper right", ncols=_MOST_VERSIONS, **figures.LEGEND)
    _date_axis(ax, [day for each in followed[-_MOST_VERSIONS:] for day in each.days])
    caption = (
        "The live AUC with its 95% interval, for groups of cases in the order of scoring. "
        "Dotted lines show each version's AUC in validation."
    )
    return figures.finish(fig, "live-auc", caption, pd.concat(tables))


def _periods(followed: Followed) -> pd.DataFrame:
    """Up to twelve groups of about a hundred cases or more, each at its middle day."""
    order = np.argsort([day.toordinal() for day in followed.days], kind="stable")
    rows = []
    for group in np.array_split(order, np.clip(len(order) // 100, 1, 12)):
        auc = auc_interval(followed.outcome[group], followed.risk[group], followed.patients[group])
        rows.append((followed.days[group[len(group) // 2]], len(group), *astuple(auc)))
    return pd.DataFrame(rows, columns=["day", "cases", "auc", "low", "high"])


def _date_axis(ax: "Axes", days: Sequence[date]) -> None:
    from matplotlib import dates

    first, last = dates.date2num([min(days), max(days)])
    # At least two weeks, or the ticks of a young study would be hours.
    ax.set_xlim(min(first, last - 13) - 1, last + 1)
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
