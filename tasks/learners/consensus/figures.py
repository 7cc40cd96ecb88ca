"""How often the chosen features survived, and how they move together."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.learners.consensus.families import families_of
from thyroflow.tasks.learners.consensus.selection import STEPS, Tally
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.sections.rows import row_figure
from thyroflow.tasks.report.figures import BLUE, SKY, WIDE, finish, new_figure, shorten
from thyroflow.tasks.report.sections import Figure

_BARS = 25
_MAPPED = 50


def frequencies(design: Design, tally: Tally, chosen: Ints) -> Figure:
    shares = tally.survivals[:, chosen] / tally.bootstraps
    names = [design.terms[at].name for at in chosen]
    labels = [shorten(name, 56) for name in names[:_BARS]]
    fig, ax = row_figure(labels, "Share of bootstraps in which it survived the step")
    for step, share, colour in zip(STEPS, shares, ("#dde3ea", SKY, BLUE), strict=True):
        ax.barh(range(len(labels)), share[:_BARS], height=0.7, color=colour, label=step)
    ax.set_xlim(0, 1)
    fig.legend(loc="outside upper right", ncols=len(STEPS), frameon=False)
    numbers = pd.DataFrame(
        {
            "feature": names,
            "family": families_of(design)[chosen],
            **dict(zip(STEPS, shares, strict=True)),
        }
    )
    caption = f"Selection frequencies of the first {len(labels)} features."
    return finish(fig, "selection-frequencies", caption, numbers)


def heat_map(design: Design, chosen: Ints) -> Figure:
    chosen = chosen[:_MAPPED]
    # Features that are never filled in together have no correlation, and are shown as 0.
    rho = pd.DataFrame(design.values[:, chosen]).corr("spearman").fillna(0).to_numpy()
    apart = squareform((1 - np.abs(rho)).clip(0), checks=False)
    order = leaves_list(linkage(apart, "average", optimal_ordering=True))
    rho, names = rho[np.ix_(order, order)], [design.terms[at].name for at in chosen[order]]

    fig, ax = new_figure(WIDE, min(7.5, 2.5 + 0.12 * len(names)))
    image = ax.imshow(rho, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none", aspect="auto")
    places = range(len(names))
    ax.set_yticks(places, [f"{shorten(name, 52)}  {n}" for n, name in enumerate(names, 1)])
    ax.set_xticks(places, [str(n + 1) for n in places], rotation=90)
    ax.tick_params(labelsize=7, length=0)
    fig.colorbar(image, shrink=0.5, label="Spearman's ρ")
    numbers = pd.DataFrame(rho, columns=[str(n + 1) for n in places])
    numbers.insert(0, "feature", names)
    caption = f"Spearman correlations of the first {len(names)} features, clustered by their size."
    return finish(fig, "feature-correlations", caption, numbers)
