"""Several views of one nodule: they get one risk, and are judged as one."""

from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.tables.columns import NODULE_ID


def nodules_of(cases: Sequence[Case]) -> Ints:
    """A number per case, shared by the views of one nodule. Each patient may count from 1."""
    numbers: dict[object, int] = {}
    keys = (
        (case.patient_id, nodule) if (nodule := case.cells.get(NODULE_ID)) else row
        for row, case in enumerate(cases)
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def nodule_key(cells: Mapping[str, str]) -> tuple[str, str, str]:
    """From a case's row in the ledger. A case without a `nodule_id` is a nodule of its own."""
    nodule = cells.get(NODULE_ID, "")
    return cells["patient_id"], nodule, "" if nodule else cells["case_id"]


def pooled(risk: Floats, nodules: Ints, served: Bools) -> Floats:
    """Each served view gets the mean risk of its nodule's served views; others keep their own."""
    counted = served & ~np.isnan(risk)
    # Summed in order of size, so that the order of the rows cannot change the last digit.
    rows = np.flatnonzero(counted)[np.argsort(risk[counted])]
    sums, views = np.bincount(nodules[rows], risk[rows]), np.bincount(nodules[rows])
    result = risk.copy()
    result[rows] = sums[nodules[rows]] / views[nodules[rows]]
    return result


def one_view_each(nodules: Ints, served: Bools, usable: Bools) -> Bools:
    """The view that stands for each nodule: a served one, or else one that was not rejected."""
    order = np.lexsort((~usable, ~served))
    chosen = np.zeros(len(nodules), dtype=bool)
    chosen[order[np.unique(nodules[order], return_index=True)[1]]] = True
    return chosen


def by_nodule(training: Labelled, found: OutOfFold, nodules: Ints) -> tuple[Labelled, OutOfFold]:
    """One row for each nodule, with the mean out-of-fold risk of its views."""
    known = ~np.isnan(found.risk)
    rows = np.flatnonzero(one_view_each(nodules, known, known))
    if len(rows) == len(nodules):
        return training, found
    return training.take(rows), OutOfFold(
        np.array([pooled(risk, nodules, known)[rows] for risk in found.risks]),
        found.folds[:, rows],
        {name: pooled(risk, nodules, known)[rows] for name, risk in found.compared.items()},
    )
