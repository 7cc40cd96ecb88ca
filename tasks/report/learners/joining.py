"""The features' model and the embedding's, alone and joined."""

import numpy as np

from thyroflow.tasks.learners.consensus.joining import BOTH, JoinedFindings
from thyroflow.tasks.report.sections import Section, Table, Text


def joining_section(found: JoinedFindings) -> Section:
    text = (
        f"A second support vector machine reads the encoder's {found.channels:,} channels. The "
        f"risk joins the two models' log odds, with a share of {found.embedding_share:.0%} for "
        "the embedding, which was learnt from their out-of-fold scores."
    )
    rows = tuple(
        (
            name,
            float(np.nanmean(aucs)),
            None if name == BOTH else float(np.nanmean(found.aucs[BOTH] - aucs)),
            None if name == BOTH else f"{(found.aucs[BOTH] > aucs).sum()} of {aucs.size}",
        )
        for name, aucs in found.aucs.items()
    )
    header = ("Model", "AUC", "Gain from joining", "Folds in which joining is better")
    table = Table(caption="Out of fold, as the mean over the folds.", header=header, rows=rows)
    return Section(title="Features and embedding", blocks=(Text(text=text), table))
