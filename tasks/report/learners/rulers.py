"""A nomogram on paper: a ruler for each predictor, and one from total points to the risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.regression import logit
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.report.figures import BLUE, GREY, INK, WIDE, finish, new_figure, shorten
from thyroflow.tasks.report.sections import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKED = (2, 3, 4, *range(5, 100, 5), 96, 97, 98)
"""The percentages between the ends of the risk ruler."""
_LETTER = 0.011
"""About the width of a letter of a label, as a share of a full ruler."""


@dataclass(frozen=True)
class Ruler:
    name: str
    labels: Sequence[str]
    log_odds: Floats
    """What the value at each label adds."""
    step: float | None = None
    """From one number to the next; none for categories."""


def number_ruler(name: str, low: float, high: float, weight: float, marks: int) -> Ruler:
    """Round values that cover `low` to `high`, in at most `marks` steps."""
    values = _round_values(low, high, marks)
    labels = [shown(value, ".8g") for value in values]
    return Ruler(name, labels, weight * values, values[1] - values[0])


def draw_nomogram(rulers: Sequence[Ruler], intercept: float) -> Figure:
    per_point = max(np.ptp(ruler.log_odds) for ruler in rulers) / 100
    floor = intercept + sum(ruler.log_odds.min() for ruler in rulers)
    points = [(ruler.log_odds - ruler.log_odds.min()) / per_point for ruler in rulers]

    most, percents = sum(each.max() for each in points), np.arange(1, 100)
    at_risk = (logit(percents / 100) - floor) / per_point
    # The lower rulers show only the totals at which the risk changes, so that it can be read.
    low, high = max(at_risk[0], 0), min(at_risk[-1], most)
    totals = _round_values(*((low, high) if low < high else (0, most)), 14)
    reached = percents[(at_risk >= totals[0]) & (at_risk <= totals[-1])]
    marked = np.isin(percents, [*reached[:1], *np.intersect1d(reached, _MARKED), *reached[-1:]])
    percents, at_risk = percents[marked], at_risk[marked]

    def lower(total: Floats) -> Floats:
        position: Floats = (total - totals[0]) / np.ptp(totals)
        return position

    fig, ax = new_figure(WIDE, 0.3 + 0.62 * (len(rulers) + 3.3))
    tens = np.arange(0, 101, 10)
    _draw(ax, 0, tens / 100, [str(value) for value in tens], BLUE)
    _subdivide(ax, 0, tens / 100, 10, BLUE)
    ax.vlines(tens / 100, 0, len(rulers), color=GREY, linewidth=0.4, alpha=0.4, zorder=0)
    for row, (ruler, own) in enumerate(zip(rulers, points, strict=True), start=1):
        _draw(ax, row, own / 100, ruler.labels, INK, every_label=ruler.step is None)
        if ruler.step is not None:
            _subdivide(ax, row, own / 100, ruler.step, INK)
    last = len(rulers) + 2.3
    _draw(ax, last - 1, lower(totals), [f"{total:g}" for total in totals], BLUE)
    _subdivide(ax, last - 1, lower(totals), totals[1] - totals[0], BLUE)
    _draw(ax, last, lower(at_risk), [str(percent) for percent in percents], INK)

    names = ["Points", *(shorten(ruler.name, 36) for ruler in rulers), "Total points", "Risk (%)"]
    ax.set_yticks([*range(len(rulers) + 1), last - 1, last], names)
    ax.set(xlim=(-0.06, 1.06), ylim=(last + 0.5, -0.6), xticks=[])
    ax.tick_params(length=0, labelsize=10)
    ax.spines[:].set_visible(False)

    rows = [
        (ruler.name, label, value)
        for ruler, own in zip(rulers, points, strict=True)
        for label, value in zip(ruler.labels, own, strict=True)
    ]
    rows += [("Risk (%)", str(p), total) for p, total in zip(percents, at_risk, strict=True)]
    caption = (
        "Nomogram. Read each value's points on the top ruler, add them up, and read the risk "
        "under the total. Beyond the ends of the risk ruler, the risk is more extreme still. "
        f"Exactly, log odds = {shown(floor, '.5g')} + {per_point:.5g} × total points."
    )
    return finish(
        fig, "nomogram", caption, pd.DataFrame(rows, columns=["ruler", "value", "points"])
    )


def _round_values(low: float, high: float, marks: int) -> Floats:
    from matplotlib.ticker import MaxNLocator

    values = np.array(MaxNLocator(marks, steps=[1, 2, 5, 10]).tick_values(low, high))
    step = values[1] - values[0]
    values = values[(values > low - step * 0.999) & (values < high + step * 0.999)]
    return np.where(np.abs(values) < step / 2, 0.0, values)


def _subdivide(ax: "Axes", row: float, positions: Floats, step: float, colour: str) -> None:
    """Small ticks at round values between the labels, as many as there is room for."""
    for parts in {"1": (10, 5, 2), "2": (10, 4, 2), "5": (5,)}[f"{step:.0e}"[0]]:
        if abs(positions[1] - positions[0]) / parts > 0.009:
            ticks = np.linspace(positions[0], positions[-1], parts * (len(positions) - 1) + 1)
            ax.vlines(ticks, row, row - 0.06, color=colour, linewidth=0.5)
            return


def _draw(
    ax: "Axes",
    row: float,
    positions: Floats,
    labels: Sequence[str],
    colour: str,
    *,
    every_label: bool = False,
) -> None:
    """A label with no room above the ruler goes below it or, on a scale of numbers, is left out."""
    if not len(positions):
        return
    ax.hlines(row, positions.min(), positions.max(), color=colour, linewidth=1.2)
    ax.vlines(positions, row, row - 0.07, color=colour, linewidth=0.8)
    taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: [], -2: [], 2: []}
    for at in _by_importance(labels, every_label):
        label = shorten(labels[at], 20)
        x, half = positions[at], (len(label) + 0.7) * _LETTER / 2
        # The two ends of a short ruler are both needed to tell its direction.
        needed = every_label or at in (0, len(labels) - 1)
        for tier in taken if needed else [-1]:
            if all(abs(x - other) >= half + reach for other, reach in taken[tier]):
                taken[tier].append((x, half))
                side = np.sign(tier)
                ax.vlines(x, row, row + 0.13 * side, color=colour, linewidth=0.9)
                y = row + 0.07 * side + 0.19 * tier
                ax.text(x, y, label, ha="center", va="center", fontsize=8.5, color=colour)
                break


def _by_importance(labels: Sequence[str], categories: bool) -> list[int]:
    """Numbers get room in this order: the ends, then the roundest."""
    order = list(range(len(labels)))
    if categories:
        return order

    def rank(at: int) -> tuple[bool, int, bool]:
        digits = labels[at].partition("e")[0].replace(".", "").strip("−0")
        roundness = len(digits) - labels[at].endswith("0")
        return at not in (0, len(labels) - 1), roundness, digits[-1:] != "5"

    return sorted(order, key=rank)
