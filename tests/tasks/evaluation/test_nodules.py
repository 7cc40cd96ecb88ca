import numpy as np
import pandas as pd

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.nodules import by_nodule, nodules_of, one_view_each, pooled


def view(patient, nodule):
    return Case("", patient, "", {"nodule_id": nodule}, {}, {}, {}, {})


def test_a_nodule_belongs_to_one_patient_and_a_blank_joins_nothing():
    views = [view("a", "1"), view("b", "1"), view("a", "1"), view("a", ""), view("a", "")]
    assert nodules_of(views).tolist() == [0, 1, 0, 2, 3]


def test_only_served_views_count_towards_the_risk():
    risk, nodules = np.array([0.9, 0.2, 0.4, 0.7, np.nan, 0.5]), np.array([0, 0, 0, 1, 2, 2])
    served, usable = np.array([0, 1, 1, 1, 0, 0], bool), ~np.isnan(risk)
    np.testing.assert_allclose(pooled(risk, nodules, served), [0.9, 0.3, 0.3, 0.7, np.nan, 0.5])
    assert np.flatnonzero(one_view_each(nodules, served, usable)).tolist() == [1, 3, 5]
    assert pooled(risk[:0], nodules[:0], served[:0]).size == 0


def test_thresholds_see_one_row_a_nodule():
    table, nodules = pd.DataFrame({"x": [1.0, 2, 3]}), np.array([0, 0, 1])
    training = Labelled(Dataset(table), np.array([True, True, False]), nodules)
    found = OutOfFold(np.array([[0.6, 0.8, 0.1], [0.2, 0.4, 0.3]]), np.array([[0, 0, 1]] * 2))
    training, found = by_nodule(training, found, nodules)
    assert training.outcome.tolist() == [True, False]
    np.testing.assert_allclose(found.risks, [[0.7, 0.1], [0.3, 0.3]])
