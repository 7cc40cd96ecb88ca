"""Figures with one labelled row for each column or term."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from thyroflow.tasks.report.figures import WIDE, new_figure, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Drawing

MOST_ROWS = 40
"""A figure or table of a wide study shows this many. The figure's CSV file has them all."""


def row_figure(labels: Sequence[str], xlabel: str) -> "tuple[Drawing, Axes]":
    """Row 0 is at the top."""
    fig, ax = new_figure(WIDE, 0.9 + 0.24 * max(len(labels), 3))
    ax.set_yticks(range(len(labels)), [shorten(label, 80) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(xlabel)
    return fig, ax


def of_all(shown: int, total: int, which: str) -> str:
    """A sentence for the caption, after a space, where rows were left out."""
    return f" Shown are the {shown} of {total:,} {which}." if shown < total else ""
