import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.learners.cohorts import fitted, synthetic
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.folds import bootstrap, cross_validate, join_folds, patient_folds

COHORT = synthetic(60)


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), min_size=1), st.integers(2, 6))
def test_patients_stay_whole_and_each_outcome_is_spread_evenly(cases, count):
    patients, outcome = map(np.array, zip(*cases, strict=True))
    (folds,) = patient_folds(outcome, patients, folds=count, seed=0)
    assert pd.Series(folds).groupby(patients).nunique().max() == 1
    for own in (outcome, ~outcome):
        sizes = [len(set(patients[own & (folds == fold)])) for fold in range(count)]
        assert max(sizes) - min(sizes) <= 1


def test_folds_follow_the_seed_and_not_the_number_of_repeats():
    def make_folds(repeats, seed):
        return patient_folds(COHORT.outcome, COHORT.patients, folds=4, repeats=repeats, seed=seed)

    assert np.array_equal(make_folds(2, 0), make_folds(9, 0)[:2])
    assert not np.array_equal(*make_folds(2, 0))
    assert not np.array_equal(make_folds(2, 0), make_folds(2, 1))


@pytest.mark.parametrize("repeats", [1, 17, 41])
def test_batches_hold_every_case_out_once_a_repeat(repeats):
    def patients_held_out(training, held_out):
        assert not set(training.patients) & set(held_out.patients)
        assert len(training.patients) + len(held_out.patients) == len(COHORT)
        return held_out.patients

    folds = patient_folds(COHORT.outcome, COHORT.patients, folds=3, repeats=repeats, seed=0)
    results = cross_validate(patients_held_out, Design.of(COHORT), folds, SerialExecutor())
    assert (join_folds(folds, results) == COHORT.patients).all()


def test_a_bootstrap_draws_whole_patients_of_each_outcome():
    patients, outcome = np.repeat(np.arange(30), 2), np.arange(60) < 10
    draws = np.bincount(bootstrap(outcome, patients, np.random.default_rng(0)), minlength=60)
    assert np.array_equal(draws[::2], draws[1::2])
    assert (draws[:10].sum(), draws[10:].sum()) == (10, 50)
    assert draws.min() == 0


def test_more_folds_than_patients_of_an_outcome_are_refused():
    with pytest.raises(InputError, match=r"needs 20 of each\. Lower folds"):
        fitted("logistic", synthetic(30), folds=20)
