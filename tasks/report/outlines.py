"""Automatic outlines beside the drawn ones: the gate's checks, the overlap, the worst misses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thyroflow.tasks.core.outline import Outline
from thyroflow.tasks.evaluation.auc import auc_interval
from thyroflow.tasks.evaluation.automatic_outlines import HIT, OutlineEvidence
from thyroflow.tasks.evaluation.verdict import AutomaticResult
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.report.figures import GREY, WIDE, finish, new_figure, new_panels, table
from thyroflow.tasks.report.sections import Figure, Section, Table, Text, Topic, flat

TITLE = "Automatic outlines"
MISSES = 6


@dataclass(frozen=True)
class Miss:
    overlap: float
    served: bool
    pixels: Pixels
    """(y, x, RGB) round the two outlines, with both drawn."""


def verdict_section(result: AutomaticResult) -> Section:
    checks = Table(
        caption="The gate's checks on the same cases, given only their pictures.",
        header=("Check", "Result", "Detail"),
        rows=tuple((c.name, c.shown, f"{c.detail} {c.remedy}".strip()) for c in result.checks),
    )
    return Section(title=TITLE, blocks=(Text(text=result.summary), checks))


def outlines_topic(
    evidence: OutlineEvidence, result: AutomaticResult, misses: Sequence[Miss]
) -> Topic:
    own, groups = evidence.automatic, _by_callipers(evidence)
    metrics = flat("automatic.auc", auc_interval(*own.of(own.served)))
    blocks = [*verdict_section(result).blocks, _both_ways(evidence), *_abstentions(evidence)]
    if len(groups):
        caption = (
            "How the likeliest automatic outline agrees with the drawn one, also where it is in "
            "doubt. Overlap is the boxes' intersection over their union, and Dice is of masks."
        )
        blocks += [table(caption, groups), _overlap_figure(evidence)]
        names = {"overlap half or more": "hits", "median overlap": "overlap", "mean Dice": "dice"}
        metrics |= {f"automatic.{short}": float(groups[name][0]) for name, short in names.items()}
    blocks += [_misses_figure(misses)] if misses else []
    return Topic(Section(title=TITLE, blocks=(*blocks, *_loosened(evidence))), metrics)


def _both_ways(evidence: OutlineEvidence) -> Table:
    rows = (
        (name, int(way.served.sum()), f"{auc_interval(*way.of(way.served)):.3f}")
        for name, way in (("drawn", evidence.drawn), ("automatic", evidence.automatic))
    )
    caption = f"The {len(evidence.present):,} cases both ways, each on those that get a risk."
    return Table(caption=caption, header=("Outlines", "Get a risk", "AUC"), rows=tuple(rows))


def _abstentions(evidence: OutlineEvidence) -> list[Table]:
    counts = Counter(code.value for code in evidence.codes if code).most_common()
    caption = "Why a picture alone got no risk."
    found = Table(caption=caption, header=("reason_code", "Cases"), rows=tuple(counts))
    return [found] if counts else []


def _by_callipers(evidence: OutlineEvidence) -> pd.DataFrame:
    """An outliner that had learnt to find crosses would do far worse without them."""
    overlaps = evidence.overlaps
    dices = np.array([dice(a, b) for a, b in zip(evidence.theirs, evidence.ours, strict=True)])
    known = ~np.isnan(overlaps)
    marked = np.array([bool(each and each.has_callipers) for each in evidence.theirs], bool)
    groups = {"all": known, "with callipers": known & marked, "without": known & ~marked}
    return pd.DataFrame(
        {
            "pictures": name,
            "cases": int(rows.sum()),
            "overlap half or more": float((overlaps[rows] >= HIT).mean()),
            "median overlap": float(np.median(overlaps[rows])),
            "missed altogether": float((overlaps[rows] == 0).mean()),
            "mean Dice": pd.Series(dices[rows]).mean(),
        }
        for name, rows in groups.items()
        if rows.any()
    )


def dice(drawn: Outline | None, found: Outline | None) -> float:
    """NaN unless the drawn outline is traced."""
    from thyroflow.tasks.ultrasound.outline import filled

    if not (drawn and drawn.polygon):
        return np.nan
    if not found:
        return 0.0
    width, height = np.max([*drawn.polygon, *found.polygon], axis=0).astype(int) + 2
    first, second = (filled(each.polygon, (height, width)) for each in (drawn, found))
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def _overlap_figure(evidence: OutlineEvidence) -> Figure:
    overlaps, served, edges = evidence.overlaps, evidence.automatic.served, np.linspace(0, 1, 11)
    counts = {
        label: np.histogram(overlaps[rows & ~np.isnan(overlaps)], edges)[0]
        for label, rows in (("gets a risk", served), ("gets none", ~served))
    }
    fig, ax = new_figure(height=3.2)
    scored, others = counts.values()
    ax.bar(edges[:-1], scored, 0.095, align="edge", label="gets a risk")
    ax.bar(edges[:-1], others, 0.095, bottom=scored, align="edge", label="gets none", color=GREY)
    ax.set(xlabel="Overlap with the drawn box", ylabel="Cases")
    ax.legend(frameon=False)
    numbers = pd.DataFrame({"overlap from": edges[:-1].round(1), **counts})
    return finish(fig, "outline-overlap", "The overlap of each automatic outline.", numbers)


def _misses_figure(misses: Sequence[Miss]) -> Figure:
    rows = -(-len(misses) // 3)
    fig, axes = new_panels(rows, 3, WIDE, 2.6 * rows)
    for ax in axes:
        ax.axis("off")
    for ax, miss in zip(axes, misses, strict=False):
        ax.imshow(miss.pixels)
        fate = "got a risk" if miss.served else "got no risk"
        ax.set_title(f"overlap {miss.overlap:.2f}, {fate}", fontsize=9)
    caption = (
        "The worst misses, beginning with those that got a risk: the drawn outline in yellow and "
        "the automatic one in cyan. Either may be the wrong one."
    )
    numbers = pd.DataFrame([{"overlap": m.overlap, "got a risk": m.served} for m in misses])
    return finish(fig, "outline-misses", caption, numbers)


def _loosened(evidence: OutlineEvidence) -> list[Table]:
    drawn, rows = evidence.drawn, []
    limits = np.array([next(iter(each.values()), np.nan) for each in drawn.thresholds])
    for share, risk in evidence.loosened.items():
        if not (own := drawn.served & ~np.isnan(risk)).any():
            continue
        outcome, before, patients = drawn.of(own)
        moved = np.abs(risk[own] - before)
        rows.append(
            {
                "larger by": f"{share:.0%}",
                "cases": int(own.sum()),
                "median change": float(np.median(moved)),
                "nine in ten within": float(np.quantile(moved, 0.9)),
                "calls that change": int(((risk >= limits) != (drawn.risk >= limits))[own].sum()),
                "AUC as drawn": auc_interval(outcome, before, patients).value,
                "AUC loosened": auc_interval(outcome, risk[own], patients).value,
            }
        )
    caption = "How far risks move when each drawn outline is loosened, in width and in height."
    return [table(caption, pd.DataFrame(rows))] if rows else []
