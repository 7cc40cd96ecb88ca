"""clinical-xi2022 as learners see it."""

import numpy as np
import pandas as pd

from tests.tasks.evaluation.cohorts import labelled
from thyroflow.registry.splits import default_share
from thyroflow.tasks.evaluation.auc import patients_by_outcome


def read_table(data):
    return pd.read_csv(data / "clinical-xi2022" / "thyroid_clean.csv")


def read_cohort(data):
    table = read_table(data)
    categories = dict.fromkeys(("site", "echo_strength", "composition"), str)
    columns = table.drop(columns=["id", "mal"])
    columns = columns.astype(dict.fromkeys(columns, float) | categories)
    return labelled(table.mal, table.id, **columns)


def split(cohort, rng):
    """(training, held out), by patient and balanced by outcome, at the default share."""
    share = default_share(*patients_by_outcome(cohort.outcome, cohort.patients), 20)
    kinds = pd.Series(cohort.outcome).groupby(cohort.patients).agg(["min", "max"]).sum(axis=1)
    held = [
        rng.permutation(alike.index)[: int(np.ceil(share * len(alike)))]
        for _, alike in kinds.groupby(kinds)
    ]
    rows = np.isin(cohort.patients, np.concatenate(held))
    return cohort.take(np.flatnonzero(~rows)), cohort.take(np.flatnonzero(rows))
