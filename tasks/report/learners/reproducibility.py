"""What the ICC filter kept."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.icc import MIN_ICC, MIN_PAIRS, icc, reproducible
from thyroflow.tasks.report.figures import INK, WIDE, finish, new_figure, table
from thyroflow.tasks.report.sections import Section, Text

_READERS = {"repeat": "the same reader again", "second": "a second reader"}
_TITLE = "Reproducibility of the features"


def reproducibility_sections(training: Labelled) -> list[Section]:
    """One section, or none where no mask was drawn twice."""
    if not training.replicates:
        return []
    design = Design.of(training, training.data.features)
    named = {_READERS.get(reader, reader): again for reader, again in design.replicates.items()}
    iccs = {reader: icc(design.values, again) for reader, again in named.items()}
    judged = {reader: x[~np.isnan(x)] for reader, x in iccs.items()}
    rows = [
        (reader, (~np.isnan(named[reader])).any(axis=1).sum(), len(x), (x > MIN_ICC).sum())
        for reader, x in judged.items()
    ]
    heads = ["mask drawn by", "training cases", "features judged", f"ICC above {MIN_ICC}"]
    counts = table(
        f"A reader judges a feature that they measured on {MIN_PAIRS} or more training cases.",
        pd.DataFrame(rows, columns=heads),
    )
    if not any(map(len, judged.values())):
        text = "Too few training cases were drawn twice, so no feature was filtered out."
        return [Section(title=_TITLE, blocks=(Text(text=text), counts))]

    kept = reproducible(design)
    fig, ax = new_figure(WIDE, 3.2)
    for reader, x in judged.items():
        if len(x):
            ax.hist(x.clip(0, 1), 40, range=(0, 1), histtype="step", lw=1.6, label=reader)
    ax.axvline(MIN_ICC, color=INK, linestyle="--", linewidth=1, label="limit")
    ax.set(xlabel="ICC(2,1), with negative values at 0", ylabel="Features")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    fig.legend(loc="outside upper right", ncols=3, frameon=False)
    numbers = pd.DataFrame({"feature": [term.name for term in design.terms], **iccs, "kept": kept})
    figure = finish(fig, "icc", "Agreement of each feature between two masks.", numbers)
    text = (
        f"{kept.sum():,} of {len(kept):,} features were kept: those with ICC(2,1) above {MIN_ICC} "
        "for every reader who judged them. Each fold judged them again on its own patients."
    )
    return [Section(title=_TITLE, blocks=(Text(text=text), counts, figure))]
