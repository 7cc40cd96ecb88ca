"""Folds and bootstraps whose unit is the patient, balanced by outcome."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.evaluation.auc import patients_by_outcome
from thyroflow.tasks.learners.design import Design

MIN_PATIENTS = 10
"""Of each outcome. With fewer, the folds inside a fold run out of one outcome."""

Result = TypeVar("Result")

_BATCHES = 40
"""Enough to keep a cluster busy, and few enough that handing them out costs nothing."""


def require_patients(training: Labelled, folds: int = 2) -> None:
    """Refuse a training set in which some fold would lack an outcome."""
    least = max(MIN_PATIENTS, folds)
    positive, negative = patients_by_outcome(training.outcome, training.patients)
    if min(positive, negative) < least:
        cure = "Add patients" if least == MIN_PATIENTS else "Lower folds under [model]"
        raise InputError(
            f"Too few patients to fit a model: training has {positive} with the outcome and "
            f"{negative} without, and needs {least} of each. {cure}, or hold out fewer."
        )


def patient_folds(
    outcome: Bools, patients: Ints, *, folds: int, repeats: int = 1, seed: int
) -> Ints:
    """(repeats, cases): the fold that holds each case out.

    A repeat's folds do not depend on how many repeats follow, so learners that can afford
    different numbers of repeats share the first ones.
    """
    owner, kind, size = _describe(outcome, patients)
    assigned = np.empty((repeats, len(kind)), dtype=np.int64)
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        order = np.lexsort((rng.random(len(kind)), size, kind))
        assigned[repeat, order] = rng.permutation(folds)[np.arange(len(kind)) % folds]
    return assigned[:, owner]


def splits(folds: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The rows to fit on and the rows held out, for each fold of each repeat in turn."""
    for repeat in np.atleast_2d(folds):
        for fold in np.unique(repeat):
            yield np.flatnonzero(repeat != fold), np.flatnonzero(repeat == fold)


def join_folds(folds: Ints, held_out: Sequence[Floats]) -> Floats:
    """(repeats, cases) from the values of the held-out rows, in the order of `splits`."""
    folds = np.atleast_2d(folds)
    values = np.empty(folds.shape)
    order = np.argsort(folds, axis=1, kind="stable")
    np.put_along_axis(values, order, np.concatenate(held_out).reshape(folds.shape), axis=1)
    return values


def bootstrap(outcome: Bools, patients: Ints, rng: np.random.Generator) -> Ints:
    """The rows of patients drawn with replacement, as many of each outcome as there were."""
    owner, kind, _ = _describe(outcome, patients)
    draws = np.zeros(len(kind), dtype=np.int64)
    for each in np.unique(kind):
        alike = np.flatnonzero(kind == each)
        draws[alike] = np.bincount(rng.integers(len(alike), size=len(alike)), minlength=len(alike))
    return np.repeat(np.arange(len(owner)), draws[owner])


def _describe(outcome: Bools, patients: Ints) -> tuple[Ints, Ints, Ints]:
    """Each case's patient, counted from 0, and each patient's kind and number of cases.

    Kinds are 0 for no case with the outcome, 1 for some and 2 for all. In that order the
    patients with either outcome stand together, so assigning them in turn reaches every fold.
    """
    _, owner, size = np.unique(patients, return_inverse=True, return_counts=True)
    positive = np.bincount(owner[outcome], minlength=len(size))
    return owner, (positive > 0).astype(np.int64) + (positive == size), size


def cross_validate(
    fit: Callable[[Design, Design], Result], design: Design, folds: Ints, executor: Executor
) -> list[Result]:
    """`fit(training, held_out)` for each fold, in the order of `splits`."""
    count = int(folds.max() + 1) * len(folds)
    size = -(-count // _BATCHES)
    batches = [(start, start + size) for start in range(0, count, size)]
    return list(chain.from_iterable(executor.map(_run, (fit, design, folds), batches)))


def _run(
    shared: tuple[Callable[[Design, Design], Result], Design, Ints], batch: tuple[int, int]
) -> list[Result]:
    fit, design, folds = shared
    skipped, start = divmod(batch[0], int(folds.max() + 1))
    chosen = islice(splits(folds[skipped:]), start, start + batch[1] - batch[0])
    return [fit(design.take(training), design.take(held_out)) for training, held_out in chosen]
