"""Who was counted: the flow of cases from the table to the verdict, and their blanks."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.verdict import Abstentions
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.columns import judged_labels
from thyroflow.tasks.report.sections import Figure, Table, Text

_ADDED, _ENDS = "added from scoring", ("trained on", "judged")


def flow_diagram(
    counts: Mapping[str, int], training: Labelled | None, evidence: Evidence
) -> Figure:
    """`counts` starts with the table's cases. What is neither added nor an end was left out."""
    (source, total), *others = counts.items()
    start = [f"{total:,} cases {source}", *(f"{n:,} {x}" for x, n in others if x == _ADDED)]
    gone = [f"{n:,} {label}" for label, n in others if n and label not in (_ADDED, *_ENDS)]
    judged = f"Judged{' by cross-validation' if evidence.cross_validated else ''}"
    ends = [[judged, *_described(evidence.cases)]]
    if abstained := int((~evidence.served).sum()):
        ends[0].append(f"the model abstains on {abstained:,}")
    if training is not None:
        ends.insert(0, ["Trained on", *_described(training)])

    middle = len(start) + 1.8 + max(len(gone), 1) / 2
    fork = middle + max(len(gone), 1) / 2 + 1.6
    height = fork + 2.2 + max(map(len, ends))
    fig, ax = figures.new_figure(figures.WIDE, 0.2 * height + 0.2)
    ax.set(xlim=(0, 1), ylim=(height, -0.8))
    ax.set_axis_off()

    def box(x: float, y: float, lines: Sequence[str], **align: Any) -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": "#f4f6f8", "edgecolor": figures.GREY}
        ax.annotate("\n".join(lines), (x, y), bbox=frame, fontsize=10, linespacing=1.35, **align)

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        style = {"arrowstyle": "-|>", "color": figures.INK, "shrinkA": 0, "shrinkB": 6}
        ax.annotate("", end, start, arrowprops=style)

    stem = 0.36
    ax.plot([stem, stem], [0.5, fork], color=figures.INK, linewidth=1)
    box(stem, 0, start, ha="center", va="top")
    arrow((stem, middle), (0.5, middle))
    box(0.5, middle, gone or ["none left out"], ha="left", va="center")
    for x, lines in zip([stem] if len(ends) == 1 else [0.18, 0.54], ends, strict=True):
        ax.plot([stem, x], [fork, fork], color=figures.INK, linewidth=1)
        arrow((x, fork), (x, fork + 1.6))
        box(x, fork + 1.6, lines, ha="center", va="top")
    numbers = pd.DataFrame(counts.items(), columns=["step", "cases"])
    caption = "From the table to the verdict."
    if evidence.cross_validated and training is not None:
        caption += " The same patients were trained on and judged, but never by the same model."
    return figures.finish(fig, "patient-flow", caption, numbers)


def _described(cases: Labelled) -> list[str]:
    positive = int(cases.outcome.sum())
    return [
        f"{len(cases):,} cases of {len(set(cases.patients)):,} patients",
        f"{positive:,} positive, {len(cases) - positive:,} negative",
    ]


def abstentions_table(found: Abstentions) -> Table:
    row = (
        f"{found.positive:,} ({shown(found.positive_share, '.1%')})",
        f"{found.negative:,} ({shown(found.negative_share, '.1%')})",
        f"{found.auc:.2f}",
        shown(found.mean_risk),
        shown(found.prevalence),
    )
    return Table(
        caption="The cases on which the model abstains, with their share of each outcome, and "
        "how the risks that it withholds would have done. No other figure counts them.",
        header=("Positive", "Negative", "AUC", "Mean risk", "Share positive"),
        rows=(row,),
    )


def missing_values(
    training: Labelled | None, evidence: Evidence, others: Sequence[str]
) -> Table | Text:
    """Every covariate and each of `others`, and the features that have a blank."""
    judged = evidence.cases.data
    blank = {"Judged": judged.table.isna()}
    for name in (name for name in others if name not in judged.table):
        blank["Judged"][name] = [label is None for label in judged_labels(evidence, name)]
    if training is not None:
        blank = {"Training": training.data.table.isna(), **blank}
    counts = pd.DataFrame({split: table.sum() for split, table in blank.items() if len(table)})
    if not counts.any(axis=None):
        return Text(text="No value is missing.")
    total = counts.sum(axis=1)
    listed = total[(total > 0) | ~total.index.isin(judged.features)]
    listed = listed.sort_values(ascending=False, kind="stable")
    rows = tuple(
        (
            str(name),
            *(
                "not read" if pd.isna(n) else f"{n:,.0f} ({n / len(blank[str(split)]):.1%})"
                for split, n in counts.loc[name].items()
            ),
        )
        for name in listed.index[: figures.MOST_ROWS]
    )
    caption = "Missing values by column, in the cases that were not rejected."
    caption += figures.of_all(len(rows), len(listed), "columns with the most")
    return Table(caption=caption, header=("Column", *counts.columns), rows=rows)
