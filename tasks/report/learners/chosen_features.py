"""The features that a model reads: by outcome, and as a heat map of the training cases."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Dataset, Ints, Labelled
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.report.baseline import by_outcome
from thyroflow.tasks.report.figures import INK, MOST_ROWS, WIDE, finish, new_figure, of_all, shorten
from thyroflow.tasks.report.sections import Figure, Section

_LIMIT = 2.5


def chosen_feature_sections(design: Design, chosen: Ints) -> list[Section]:
    """`chosen` has the terms, the most important first."""
    table = pd.DataFrame(design.values[:, chosen], columns=[design.terms[at].name for at in chosen])
    training = Labelled(Dataset(table), design.outcome, design.patients)
    table = table.loc[:, table.nunique() > 2]
    if table.shape[1] < 2:
        return []
    names = [str(name) for name in table.columns[:MOST_ROWS]]
    note = of_all(len(names), table.shape[1], "features, the highest ranked")
    caption = (
        "The training cases, as mean ± SD or median (quartiles). The features were chosen for "
        f"differing in these cases, so their p-values flatter them.{note}"
    )
    blocks = (_heat_map(table[names], training.outcome, note), by_outcome(training, names, caption))
    return [Section(title="The chosen features by outcome", blocks=blocks)]


def _heat_map(table: pd.DataFrame, outcome: Bools, note: str) -> Figure:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.special import ndtri

    # Normal scores keep one wild value from washing out its row, and show nobody's measurement.
    z = ndtri((table.rank() - 0.5) / table.count()).fillna(0).to_numpy()
    features = leaves_list(linkage(z.T, "average", "correlation"))
    contrast = z @ (z[outcome].mean(axis=0) - z[~outcome].mean(axis=0))
    z = z[np.lexsort((contrast, outcome))][:, features]
    names, negatives = [str(name) for name in table.columns[features]], int((~outcome).sum())

    fig, ax = new_figure(WIDE, 1.3 + 0.14 * max(len(names), 10))
    image = ax.imshow(
        z.T, cmap="RdBu_r", vmin=-_LIMIT, vmax=_LIMIT, interpolation="none", aspect="auto"
    )
    ax.axvline(negatives - 0.5, color=INK, linewidth=1.5)
    ax.set_yticks(range(len(names)), [shorten(name, 52) for name in names], fontsize=7)
    ax.set_xticks(
        [negatives / 2, (negatives + len(z)) / 2],
        [f"{negatives:,} negative cases", f"{len(z) - negatives:,} positive cases"],
    )
    ax.tick_params(length=0)
    fig.colorbar(image, shrink=0.6, label="Normal score")
    means = {"negative": z[:negatives].mean(axis=0), "positive": z[negatives:].mean(axis=0)}
    caption = (
        "A column for each training case and a row for each feature, with alike features "
        f"together. The figure's CSV file has the means by outcome, and no case's values.{note}"
    )
    return finish(fig, "feature-heat-map", caption, pd.DataFrame({"feature": names, **means}))
