"""Figures and tables in the house style.

    fig, ax = new_figure()
    ax.plot(x, y, label="held out")
    figure = finish(fig, "roc", "ROC curve", pd.DataFrame({"x": x, "y": y}))

Importing this module does not import matplotlib, and using it leaves matplotlib's settings alone.
"""

import io
import math
import re
import threading
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.report.sections import Cell, Figure, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Drawing

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
GREY, INK = "#8a9099", "#1d2733"
POSITIVE, NEGATIVE = RED, BLUE
"""For the two outcomes, and for what pushes a risk up or down."""

HALF, WIDE = 4.8, 9.6
"""Inches. Two figures of `HALF` stand side by side; one above 6.5 gets the page's width."""

MOST_ROWS = 40
"""A figure or table of a wide study shows this many. The figure's CSV file has them all."""

LEGEND: dict[str, Any] = {"fontsize": 9, "title_fontsize": 9, "edgecolor": "none"}
"""For `ax.legend(**LEGEND)`."""

_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "thyroflow",
    "text.parse_math": False,
    "text.usetex": False,
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# matplotlib's settings and font cache belong to the whole process.
_SAVING = threading.Lock()


def new_figure(width: float = HALF, height: float = 4.0) -> "tuple[Drawing, Axes]":
    """Sizes are in inches."""
    fig, (ax,) = new_panels(1, 1, width, height)
    return fig, ax


def new_panels(
    rows: int, columns: int, width: float = WIDE, height: float = 4.0, **options: Any
) -> "tuple[Drawing, list[Axes]]":
    """The axes come row by row. `options` go to matplotlib's `subplots`, such as `sharey`."""
    from matplotlib.figure import Figure as Drawing

    fig = Drawing(figsize=(width, height), layout="constrained")
    axes = list(fig.subplots(rows, columns, squeeze=False, **options).flat)
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_color(GREY)
        ax.tick_params(color=GREY, labelsize=9)
    return fig, axes


def finish(fig: "Drawing", name: str, caption: str, numbers: pd.DataFrame | Table) -> Figure:
    """Turn a drawing into a block of a page. `name` is the stem of its SVG and CSV files."""
    import matplotlib
    from matplotlib.text import Text
    from matplotlib.ticker import NullFormatter

    for ax in fig.axes:
        for axis in (ax.xaxis, ax.yaxis):
            # The usual labels of a log axis are mathtext.
            if type(axis.get_major_formatter()).__name__.startswith("LogFormatter"):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
    svg = io.StringIO()
    with _SAVING, matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # Text stays text in the SVG, so the reader's fonts supply what matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for text in fig.findobj(Text):
            text.set_parse_math(False)
        fig.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Figure(
        name=name,
        caption=caption,
        svg=_NOT_XML.sub("\ufffd", svg.getvalue()),
        numbers=numbers if isinstance(numbers, Table) else table(caption, numbers),
        wide=fig.get_figwidth() > 6.5,
    )


def table(caption: str, frame: pd.DataFrame) -> Table:
    """The index is left out and NaN becomes a blank. Pages show floats to three figures."""
    return Table(
        caption=caption,
        header=tuple(str(name) for name in frame.columns),
        rows=tuple(tuple(map(_cell, row)) for row in frame.itertuples(index=False, name=None)),
    )


def shorten(label: str, length: int = 40) -> str:
    """Cut the middle out of a label that would crowd out its figure."""
    if len(label) <= length:
        return label
    head = length // 2
    return f"{label[:head]}…{label[head + 1 - length :]}"


def p_value(p: float) -> str:
    if math.isnan(p):
        return "n/a"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def in_two_lines(estimate: Estimate) -> str:
    """With its interval beneath it, for a table that would be too wide to print."""
    return f"{estimate:.2f}".replace(" (", "\n(")


def _cell(value: object) -> Cell:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(value)
    return None if value is None or value is pd.NA else str(value)


def row_figure(labels: Sequence[str], xlabel: str) -> "tuple[Drawing, Axes]":
    """Row 0 is at the top."""
    fig, ax = new_figure(WIDE, 0.9 + 0.24 * max(len(labels), 3))
    ax.set_yticks(range(len(labels)), [shorten(label, 80) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(xlabel)
    return fig, ax


def roc_figure() -> "tuple[Drawing, Axes]":
    fig, ax = new_figure(height=4.5)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    return fig, ax


def of_all(shown: int, total: int, which: str) -> str:
    """A sentence for the caption, after a space, where rows were left out."""
    return f" Shown are the {shown} of {total:,} {which}." if shown < total else ""
